include(Llvm)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(vmx_compiler STATIC ${sources})
set_source_files_properties(compile.cc PROPERTIES COMPILE_DEFINITIONS VMX_VERSION="${PROJECT_VERSION}")
target_link_libraries(vmx_compiler PUBLIC vmx_format PRIVATE vmx_vm vmx_onnx vmx_llvm)
