# Debian's CMake package for cpuinfo names files that it does not install.
find_library(VMX_CPUINFO cpuinfo REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)

vmx_glob_sources(sources RECURSE *.cc)
add_library(vmx_vm STATIC ${sources})
target_link_libraries(vmx_vm PUBLIC vmx_format PRIVATE ${VMX_CPUINFO} spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
