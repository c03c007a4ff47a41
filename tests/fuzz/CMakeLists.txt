# Built with -DVMX_SANITIZE=fuzzer-no-link,..., these are libFuzzer programs. In any other build, each runs the files that
# it is given, which is how the tests try the inputs that once failed.

function(vmx_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(fuzz_${name} ${name}_fuzzer.cc ${arg_SOURCES})
  set_target_properties(fuzz_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(fuzz_${name} PRIVATE ${arg_LIBRARIES})
  if(VMX_SANITIZE MATCHES fuzzer)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.cc)
  endif()
endfunction()

vmx_add_fuzzer(executable LIBRARIES vmx_format vmx_static)
vmx_add_fuzzer(array LIBRARIES vmx_run)
vmx_add_fuzzer(model SOURCES model_mutator.cc LIBRARIES vmx_compiler vmx_onnx)
target_link_options(fuzz_model PRIVATE LINKER:--wrap=mmap)
