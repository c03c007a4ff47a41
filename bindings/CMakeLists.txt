find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)

function(vmx_export_only_the_api library)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(${library} PRIVATE LINKER:--version-script=${script} LINKER:--as-needed)
  if(NOT VMX_SANITIZE)
    target_link_options(${library} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${library} PROPERTIES LINK_DEPENDS ${script})
endfunction()

add_library(vmx_headers INTERFACE)
add_library(vmx::headers ALIAS vmx_headers)
set_target_properties(vmx_headers PROPERTIES EXPORT_NAME headers)
target_include_directories(vmx_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c> $<BUILD_INTERFACE:${DLPACK_INCLUDE_DIR}>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

vmx_glob_sources(sources c/*.cc session/*.cc)
add_library(vmx_c OBJECT ${sources})
target_compile_definitions(vmx_c PRIVATE VMX_VERSION="${PROJECT_VERSION}")
target_link_libraries(vmx_c PRIVATE vmx_vm vmx_headers)

set(objects $<TARGET_OBJECTS:vmx_c> $<TARGET_OBJECTS:vmx_vm> $<TARGET_OBJECTS:vmx_format>)
add_library(vmx SHARED ${objects})
add_library(vmx_static STATIC ${objects})
foreach(library vmx vmx_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME vmx LINKER_LANGUAGE CXX)
  target_link_libraries(${library} INTERFACE vmx_headers)
  add_library(vmx::${library} ALIAS ${library})
endforeach()

# A wheel cannot hold the links that a versioned name needs. The library stays loaded, as its threads and outputs may
# outlive a dlclose.
if(NOT SKBUILD AND NOT VMX_STATIC_LIBRARIES)
  set_target_properties(vmx PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 1)
endif()
vmx_export_only_the_api(vmx)
target_link_options(vmx PRIVATE LINKER:-z,nodelete)
target_link_libraries(vmx PRIVATE ${VMX_CPUINFO} spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS})
# Plain names, so that a project in C alone can link the archive.
set(system_libraries cpuinfo spdlog fmt stdc++ m pthread dl)
set_target_properties(vmx_static PROPERTIES VMX_SYSTEM_LIBRARIES "${system_libraries}")
target_link_libraries(vmx_static INTERFACE ${system_libraries})

if(TARGET vmx_compiler)
  add_library(vmx_compiler_library MODULE compiler/entry.cc compiler/guarded_statics.cc)
  target_link_options(vmx_compiler_library PRIVATE
    LINKER:--wrap=__cxa_guard_acquire,--wrap=__cxa_guard_release,--wrap=__cxa_guard_abort)
  set_target_properties(vmx_compiler_library PROPERTIES OUTPUT_NAME vmx-compiler)
  target_compile_definitions(vmx_compiler_library PRIVATE VMX_VERSION="${PROJECT_VERSION}")
  target_link_libraries(vmx_compiler_library PRIVATE vmx_compiler vmx_vm)
  vmx_export_only_the_api(vmx_compiler_library)
endif()

if(VMX_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(VMX_BUILD_ORT)
  add_subdirectory(ort)
endif()
