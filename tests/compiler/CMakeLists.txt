vmx_glob_sources(sources *_test.cc)
vmx_add_tests(compiler_tests SOURCES ${sources} LIBRARIES vmx_compiler)
