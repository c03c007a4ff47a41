include(Llvm)

# Makes the library vmx_<folder>. It sees only the layers that it USES, and theirs; the build fails on any other include.
function(vmx_add_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LIBRARIES")
  set(allowed ${folder})
  foreach(used ${arg_USES})
    get_target_property(inherited vmx_${used} VMX_LAYERS)
    list(APPEND allowed ${inherited})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${folder}/*.h ${folder}/*.cc)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${folder}.checked)
  add_custom_command(
    OUTPUT ${stamp} DEPENDS ${files} COMMENT "Checking the includes of compiler/${folder}" VERBATIM
    COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/${folder} "-DALLOWED=${allowed}" -DSTAMP=${stamp}
            -P ${PROJECT_SOURCE_DIR}/cmake/CheckLayer.cmake)

  vmx_glob_sources(sources RECURSE ${folder}/*.cc)
  add_library(vmx_${folder} STATIC ${sources} ${stamp})
  set_target_properties(vmx_${folder} PROPERTIES VMX_LAYERS "${allowed}")
  list(TRANSFORM arg_USES PREPEND vmx_)
  target_link_libraries(vmx_${folder} PUBLIC vmx_format ${arg_USES} PRIVATE ${arg_LIBRARIES})
  # LLVM's libraries are built without sanitizers, and the code in its headers must agree with them.
  if(VMX_SANITIZE AND vmx_llvm IN_LIST arg_LIBRARIES)
    target_compile_options(vmx_${folder} PRIVATE -O0 -g0 -fno-sanitize=all)
  endif()
endfunction()

# These know no target.
vmx_add_layer(shape)
vmx_add_layer(ir USES shape)
vmx_add_layer(onnx USES ir LIBRARIES vmx_onnx_library)
vmx_add_layer(passes USES ir)
vmx_add_layer(kernel USES ir)
# These know only the interface of one.
vmx_add_layer(target USES passes kernel)
vmx_add_layer(emit USES target)
# The targets.
vmx_add_layer(codegen USES kernel LIBRARIES vmx_llvm vmx_vm)
vmx_add_layer(cpu USES target codegen LIBRARIES vmx_llvm vmx_vm)
vmx_add_layer(cuda USES target codegen LIBRARIES vmx_llvm)

# The source with the precompiled microkernels is the same for every host, so a cross build takes a native build's.
set(VMX_MICROKERNELS "" CACHE FILEPATH "generated/microkernels.cc of another build; empty makes it")
set(microkernels ${VMX_MICROKERNELS})
if(NOT microkernels)
  add_executable(vmx_precompile precompile/main.cc)
  target_link_libraries(vmx_precompile PRIVATE vmx_cpu vmx_vm)
  set_target_properties(vmx_precompile PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  set(microkernels ${PROJECT_BINARY_DIR}/generated/microkernels.cc)
  add_custom_command(
    OUTPUT ${microkernels} DEPENDS vmx_precompile COMMENT "Compiling the microkernels" VERBATIM
    COMMAND $<TARGET_FILE:vmx_precompile> ${microkernels})
endif()

vmx_glob_sources(sources *.cc)
add_library(vmx_compiler STATIC ${sources} ${microkernels})
target_compile_definitions(vmx_compiler PRIVATE VMX_VERSION="${PROJECT_VERSION}")
target_link_libraries(vmx_compiler PUBLIC vmx_onnx vmx_emit vmx_cpu vmx_cuda PRIVATE vmx_vm)
