include(Llvm)

vmx_glob_sources(sources RECURSE *.cc)
add_library(vmx_compiler STATIC ${sources})
target_compile_definitions(vmx_compiler PRIVATE VMX_VERSION="${PROJECT_VERSION}")
target_link_libraries(vmx_compiler PUBLIC vmx_format PRIVATE vmx_vm vmx_onnx vmx_llvm)

# LLVM's libraries are built without sanitizers, and the code in its headers must agree with them.
if(VMX_SANITIZE)
  list(FILTER sources INCLUDE REGEX "/compiler[-/](codegen|cpu|cuda)")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-O0;-g0;-fno-sanitize=all")
endif()
