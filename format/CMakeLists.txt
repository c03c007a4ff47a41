find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_program(FLATC flatc REQUIRED)

set(schema_header ${PROJECT_BINARY_DIR}/generated/include/format/vmx_generated.h)
add_custom_command(
  OUTPUT ${schema_header}
  COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api -o ${PROJECT_BINARY_DIR}/generated/include/format
          ${CMAKE_CURRENT_SOURCE_DIR}/vmx.fbs
  DEPENDS vmx.fbs)

vmx_glob_sources(sources *.cc)
add_library(vmx_format STATIC ${sources} ${schema_header})
set_target_properties(vmx_format PROPERTIES LINKER_LANGUAGE CXX)
target_include_directories(vmx_format PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(vmx_format SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated/include)
target_link_libraries(vmx_format PUBLIC fmt::fmt Threads::Threads)
