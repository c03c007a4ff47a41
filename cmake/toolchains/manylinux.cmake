# Clang, with conda-forge's glibc 2.28 and a static C++ library. scripts/wheel uses it, and sets VMX_TOOLCHAIN to a
# folder whose name ends in the architecture.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES VMX_TOOLCHAIN)
string(REGEX MATCH "[^-]+$" CMAKE_SYSTEM_PROCESSOR ${VMX_TOOLCHAIN})
set(conda ${VMX_TOOLCHAIN}/conda)
set(triple ${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu)
set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_SYSROOT ${conda}/${triple}/sysroot)
foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_TARGET ${triple})
  set(CMAKE_${language}_COMPILER_EXTERNAL_TOOLCHAIN ${conda})
  set(CMAKE_${language}_FLAGS_INIT "")
endforeach()
set(CMAKE_STRIP llvm-strip-19 CACHE FILEPATH "")

set(libraries ${VMX_TOOLCHAIN}/libraries)
set(link_flags "-fuse-ld=lld -static-libstdc++ -L${conda}/lib -Wl,--as-needed,--icf=all,-O2 -Qunused-arguments")
include(${CMAKE_CURRENT_LIST_DIR}/StaticLibraries.cmake)

set(VMX_LLVM_ARCHIVES ${libraries})
set(Protobuf_LIBRARY ${libraries}/lib/libprotobuf-lite.a CACHE FILEPATH "")
