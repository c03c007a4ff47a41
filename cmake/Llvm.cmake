# Finds LLVM and lld, and gathers their static libraries as the target vmx_llvm.

set(VMX_LLVM_VERSION 19 CACHE STRING "The major version of LLVM to build against")
find_package(LLVM REQUIRED CONFIG HINTS /usr/lib/llvm-${VMX_LLVM_VERSION}/lib/cmake/llvm)
if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "VMX needs LLVM 19 or newer, not ${LLVM_VERSION}; install llvm-19-dev or set LLVM_DIR")
endif()

# lld's own CMake package would bring in the shared libLLVM.
find_library(VMX_LLD_ELF liblldELF.a HINTS ${LLVM_LIBRARY_DIR} NO_DEFAULT_PATH REQUIRED)
find_library(VMX_LLD_COMMON liblldCommon.a HINTS ${LLVM_LIBRARY_DIR} NO_DEFAULT_PATH REQUIRED)
llvm_map_components_to_libnames(llvm_libraries orcjit passes lto option debuginfodwarf ${LLVM_TARGETS_TO_BUILD})

add_library(vmx_llvm INTERFACE)
target_include_directories(vmx_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(vmx_llvm INTERFACE ${VMX_LLD_ELF} ${VMX_LLD_COMMON} ${llvm_libraries})
