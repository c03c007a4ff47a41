# lib/ort/libonnxruntime.so: ONNX Runtime's C API over libvmx.

set(VMX_ORT_HEADERS ${PROJECT_BINARY_DIR}/_deps/onnxruntime CACHE PATH "Where headers.py has put, or is to put, ONNX Runtime's headers")
if(NOT EXISTS ${VMX_ORT_HEADERS}/entries.inc)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  message(STATUS "Fetching the headers of ONNX Runtime")
  execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/headers.py ${VMX_ORT_HEADERS} COMMAND_ERROR_IS_FATAL ANY)
endif()

# A program asks for the symbol version of the release that it was linked with. The loader wants that version defined,
# and then takes a symbol that has none.
set(versions "VMX { local: _Z*; };\n")
foreach(minor RANGE 1 64)
  foreach(patch RANGE 0 5)
    string(APPEND versions "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")

vmx_glob_sources(sources *.cc)
add_library(vmx_ort SHARED ${sources})
set(folder ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ort)
# The absolute paths serve a copy that has replaced the real library somewhere else.
set_target_properties(vmx_ort PROPERTIES OUTPUT_NAME onnxruntime LIBRARY_OUTPUT_DIRECTORY ${folder}
                      BUILD_RPATH "$ORIGIN/..;$ORIGIN" INSTALL_RPATH "$ORIGIN/..;$ORIGIN;${CMAKE_INSTALL_FULL_LIBDIR}")
target_include_directories(vmx_ort SYSTEM PUBLIC ${VMX_ORT_HEADERS})
target_include_directories(vmx_ort PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vmx_ort PRIVATE vmx Threads::Threads)
target_link_options(vmx_ort PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map LINKER:-z,nodelete)
if(TARGET vmx_compiler_library)
  add_dependencies(vmx_ort vmx_compiler_library)
endif()

file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK libonnxruntime.so ${folder}/libonnxruntime.so.1 SYMBOLIC)
install(TARGETS vmx_ort LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ort)
install(FILES ${folder}/libonnxruntime.so.1 DESTINATION ${CMAKE_INSTALL_LIBDIR}/ort)
