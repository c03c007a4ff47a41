# Finds LLVM, and gathers its static libraries as the target vmx_llvm.

set(VMX_LLVM_VERSION 19 CACHE STRING "The major version of LLVM to build against")
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-${VMX_LLVM_VERSION}/lib/cmake/llvm)
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "VMX needs LLVM 19 or newer, not ${LLVM_VERSION}; install llvm-19-dev or set LLVM_DIR")
endif()

llvm_map_components_to_libnames(llvm_libraries jitlink passes X86CodeGen NVPTXCodeGen)

add_library(vmx_llvm INTERFACE)
target_include_directories(vmx_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(vmx_llvm INTERFACE ${llvm_libraries})
