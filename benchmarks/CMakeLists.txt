find_package(benchmark REQUIRED)

add_subdirectory(floors)

add_executable(vm_benchmarks vm.cc)
target_link_libraries(vm_benchmarks PRIVATE vmx vmx_test_support benchmark::benchmark_main)
set_target_properties(vm_benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)

if(VMX_BUILD_COMPILER)
  add_executable(kernel_benchmarks kernels.cc)
  target_include_directories(kernel_benchmarks PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(kernel_benchmarks PRIVATE vmx benchmark::benchmark_main)
  set_target_properties(kernel_benchmarks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
endif()
