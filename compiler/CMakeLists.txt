include(Llvm)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vmx_compiler STATIC ${sources})
set_source_files_properties(compile.cc PROPERTIES COMPILE_DEFINITIONS VMX_VERSION="${PROJECT_VERSION}")
target_link_libraries(vmx_compiler PUBLIC vmx_format PRIVATE vmx_vm vmx_onnx vmx_llvm)

# LLVM's libraries are built without sanitizers, and the code in its headers must agree with them.
if(VMX_SANITIZE)
  list(FILTER sources INCLUDE REGEX "/compiler/(codegen|cpu|cuda)/")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-O0;-g0;-fno-sanitize=all")
endif()
