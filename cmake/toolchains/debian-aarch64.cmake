# Debian's cross compiler, with qemu to run the tests. scripts/test-aarch64 uses it, and sets VMX_TOOLCHAIN.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES VMX_TOOLCHAIN)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
set(CMAKE_C_FLAGS_INIT "")
set(CMAKE_CXX_FLAGS_INIT -Wno-psabi)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L /usr/aarch64-linux-gnu)

set(libraries ${VMX_TOOLCHAIN}/libraries)
include(${CMAKE_CURRENT_LIST_DIR}/StaticLibraries.cmake)
