# One library stands in for both the driver and cuBLASLt. It is never installed.
find_package(fmt REQUIRED)
vmx_glob_sources(sources driver/*.cc)
add_library(standin_driver SHARED ${sources})
set_target_properties(standin_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(standin_driver PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(standin_driver PRIVATE -march=x86-64-v3 -ffp-contract=off -fno-math-errno)
target_link_libraries(standin_driver PRIVATE fmt::fmt)

vmx_add_tests(standin_tests SOURCES standin_test.cc LIBRARIES standin_driver)

find_path(VMX_CUDA_HEADERS cublasLt.h PATHS /usr/local/cuda/include ENV CUDA_HOME PATH_SUFFIXES include)
if(VMX_CUDA_HEADERS)
  vmx_add_tests(declaration_tests SOURCES declarations_test.cc LIBRARIES vmx_format)
  target_include_directories(declaration_tests SYSTEM PRIVATE ${VMX_CUDA_HEADERS})
else()
  add_test(NAME Declarations.NeedTheCudaToolkit COMMAND false)
  set_tests_properties(Declarations.NeedTheCudaToolkit PROPERTIES SKIP_RETURN_CODE 1)
endif()
