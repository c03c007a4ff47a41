# Builds ONNX's C++ library (schemas, function bodies, text syntax) as the target vmx_onnx_library.
# Debian's copy is too old, so the sources come out of the onnx Python package.

set(VMX_ONNX_VERSION 1.24.0)
set(VMX_ONNX_ROOT "" CACHE PATH "A folder that holds the package onnx ${VMX_ONNX_VERSION}; empty fetches it with pip")

set(onnx_root ${VMX_ONNX_ROOT})
if(NOT onnx_root)
  set(onnx_root ${PROJECT_BINARY_DIR}/_deps/onnx-${VMX_ONNX_VERSION})
  if(NOT EXISTS ${onnx_root}/onnx/onnx-ml.proto)
    find_package(Python REQUIRED COMPONENTS Interpreter)
    message(STATUS "Fetching the sources of onnx ${VMX_ONNX_VERSION}")
    execute_process(
      COMMAND ${Python_EXECUTABLE} -m pip install --quiet --disable-pip-version-check --no-deps --no-compile
              --target ${onnx_root} onnx==${VMX_ONNX_VERSION}
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
endif()

# Debian's static protobuf is not position-independent, so the small shared "lite" library is linked.
find_package(Protobuf REQUIRED)

set(onnx_generated ${PROJECT_BINARY_DIR}/generated/onnx-library)
block()
  set(ONNX_VERSION ${VMX_ONNX_VERSION})
  string(REPLACE "." ";" parts ${ONNX_VERSION})
  list(POP_FRONT parts ONNX_VERSION_MAJOR ONNX_VERSION_MINOR ONNX_VERSION_PATCH)
  configure_file(${onnx_root}/onnx/common/version.h.in ${onnx_generated}/onnx/common/version.h @ONLY)
endblock()

set(onnx_sources)
foreach(name onnx-ml onnx-operators-ml onnx-data)
  add_custom_command(
    OUTPUT ${onnx_generated}/onnx/${name}.pb.cc ${onnx_generated}/onnx/${name}.pb.h
    COMMAND protobuf::protoc -I ${onnx_root} --cpp_out ${onnx_generated} ${onnx_root}/onnx/${name}.proto
    DEPENDS ${onnx_root}/onnx/${name}.proto)
  list(APPEND onnx_sources ${onnx_generated}/onnx/${name}.pb.cc)
endforeach()

# These sets of sources have no private names in common. The first has specialisations that must precede their uses.
file(GLOB_RECURSE current ${onnx_root}/onnx/defs/*/defs.cc)
file(GLOB_RECURSE older ${onnx_root}/onnx/defs/*/old.cc)
file(GLOB_RECURSE support ${onnx_root}/onnx/defs/*.cc ${onnx_root}/onnx/inliner/*.cc)
list(REMOVE_ITEM support ${current} ${older})
list(PREPEND support ${onnx_root}/onnx/defs/tensor_proto_util.cc)
list(REMOVE_DUPLICATES support)
foreach(source common/assertions.cc common/status.cc shape_inference/implementation.cc checker.cc)
  list(APPEND support ${onnx_root}/onnx/${source})
endforeach()
foreach(set support current older)
  vmx_unity_file(unit onnx-${set} ${onnx_root} ${${set}})
  # The schemas are tables that are read once; optimising them would triple the build's time.
  set_source_files_properties(${unit} PROPERTIES COMPILE_OPTIONS "-O0;-g0;-fno-sanitize=all")
  list(APPEND onnx_sources ${unit})
endforeach()

add_library(vmx_onnx_library STATIC ${onnx_sources})
target_include_directories(vmx_onnx_library SYSTEM PUBLIC ${onnx_root} ${onnx_generated})
target_compile_definitions(vmx_onnx_library PUBLIC ONNX_ML=1 ONNX_NAMESPACE=onnx ONNX_USE_LITE_PROTO=1 __ONNX_NO_DOC_STRINGS)
target_compile_options(vmx_onnx_library PRIVATE -w)
target_link_libraries(vmx_onnx_library PUBLIC protobuf::libprotobuf-lite)
