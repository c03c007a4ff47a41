find_package(GTest REQUIRED)
include(GoogleTest)

# vmx_add_tests(name SOURCES file... LIBRARIES target...) makes the GoogleTest program build/tests/name.
function(vmx_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

add_library(vmx_test_support STATIC support/paths.cc support/program_builder.cc support/temporary_folder.cc)
set_property(SOURCE support/paths.cc PROPERTY COMPILE_DEFINITIONS VMX_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
             VMX_EXAMPLE_PLUGIN="$<TARGET_FILE:keep>" VMX_LIBRARY="$<TARGET_FILE:vmx>")
target_link_libraries(vmx_test_support PUBLIC vmx_format)

vmx_add_tests(format_tests SOURCES format/bytecode_test.cc format/file_test.cc format/text_test.cc
              LIBRARIES vmx_test_support)

vmx_add_tests(vm_tests SOURCES vm/context_test.cc vm/fork_test.cc vm/interpreter_test.cc vm/log_test.cc
              vm/output_memory_test.cc vm/scaling_test.cc vm/thread_pool_test.cc vm/host_test.cc
              LIBRARIES vmx_test_support vmx_vm)
if(VMX_SANITIZE MATCHES thread)
  target_compile_definitions(vm_tests PRIVATE VMX_THREAD_SANITIZER)
endif()

vmx_add_tests(api_tests SOURCES bindings/c_api_test.cc bindings/operator_test.cc LIBRARIES vmx_test_support vmx)
add_dependencies(api_tests keep)

# A build without the compiler takes these from one that has it.
set(VMX_COMPILED_MODELS ${PROJECT_BINARY_DIR}/tests/models CACHE PATH "The compiled form of tests/bindings/models")
vmx_add_tests(session_tests SOURCES bindings/session_test.cc LIBRARIES vmx)
target_compile_definitions(session_tests PRIVATE VMX_COMPILED_MODELS="${VMX_COMPILED_MODELS}")
if(TARGET vmx_ort)
  target_sources(session_tests PRIVATE bindings/ort_test.cc)
  target_link_libraries(session_tests PRIVATE vmx_ort)
endif()
if(TARGET vmx_compiler_library AND TARGET vm-compile)
  file(MAKE_DIRECTORY ${VMX_COMPILED_MODELS})
  foreach(name append containers)
    set(source ${CMAKE_CURRENT_SOURCE_DIR}/bindings/models/${name}.onnxtxt)
    add_custom_command(OUTPUT ${VMX_COMPILED_MODELS}/${name}.vmx DEPENDS ${source} vm-compile vmx_compiler_library VERBATIM
                       COMMAND vm-compile ${source} -o ${VMX_COMPILED_MODELS}/${name}.vmx)
    target_sources(session_tests PRIVATE ${VMX_COMPILED_MODELS}/${name}.vmx)
  endforeach()
endif()

vmx_add_tests(remark_tests SOURCES bindings/remarks_test.cc LIBRARIES vmx_static)

# ThreadSanitizer defines operator new itself.
if(NOT VMX_SANITIZE MATCHES thread)
  vmx_add_tests(allocation_tests SOURCES bindings/allocation_test.cc LIBRARIES vmx_test_support vmx_static)
endif()

if(VMX_BUILD_TOOLS)
  vmx_add_tests(tool_tests SOURCES tools/array_test.cc LIBRARIES vmx_run)
endif()
add_subdirectory(fuzz)

if(TARGET vmx_compiler)
  add_subdirectory(compiler)
endif()

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(cuda)
endif()
