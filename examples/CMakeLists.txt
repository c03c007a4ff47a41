# Builds against an installed VMX:  cmake -S examples -B out -DCMAKE_PREFIX_PATH=PREFIX && cmake --build out
cmake_minimum_required(VERSION 3.16)
project(vmx_examples C CXX)

if(NOT TARGET vmx::vmx)
  find_package(vmx 0.1 REQUIRED)
endif()

add_executable(run-c c/run.c)
target_link_libraries(run-c PRIVATE vmx::vmx)

add_executable(run-c-static c/run.c)
target_link_libraries(run-c-static PRIVATE vmx::vmx_static)

add_executable(run-cpp cpp/run.cc)
target_compile_features(run-cpp PRIVATE cxx_std_17)
target_link_libraries(run-cpp PRIVATE vmx::vmx)

# A plug-in needs only the header.
add_library(keep MODULE custom_operator/keep.c)
target_link_libraries(keep PRIVATE vmx::headers)
