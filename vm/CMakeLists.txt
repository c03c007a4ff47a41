find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)

vmx_glob_sources(sources RECURSE *.cc)
add_library(vmx_vm STATIC ${sources})
target_link_libraries(vmx_vm PUBLIC vmx_format PRIVATE spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
