# Gathers LLVM's static libraries as the target vmx_llvm.

add_library(vmx_llvm INTERFACE)
if(VMX_LLVM_ARCHIVES)
  # LLVM's own CMake package would link zlib and zstd as shared libraries. lld takes archives in any order.
  file(GLOB llvm_libraries ${VMX_LLVM_ARCHIVES}/lib/libLLVM*.a)
  list(APPEND llvm_libraries ${VMX_LLVM_ARCHIVES}/lib/libzstd.a z ${CMAKE_DL_LIBS} pthread)
  target_sources(vmx_llvm INTERFACE ${CMAKE_CURRENT_LIST_DIR}/toolchains/newer_glibc.c)
  set(LLVM_INCLUDE_DIRS ${VMX_LLVM_ARCHIVES}/include)
else()
  llvm_map_components_to_libnames(llvm_libraries jitlink instcombine scalaropts AArch64CodeGen X86CodeGen NVPTXCodeGen)
endif()
target_include_directories(vmx_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(vmx_llvm INTERFACE ${llvm_libraries})
