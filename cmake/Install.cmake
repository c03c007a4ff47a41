# Installs the libraries, headers and commands, with files for find_package(vmx) and pkg-config. The tree can be moved.

include(CMakePackageConfigHelpers)

install(TARGETS vmx vmx_headers EXPORT vmx)
if(VMX_STATIC_LIBRARIES)
  # Its users have neither DLPack's header nor the libraries that libvmx.a needs.
  install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/dlpack)
else()
  install(TARGETS vmx_static EXPORT vmx)
endif()
install(FILES bindings/c/vmx.h bindings/c/vmx.hpp TYPE INCLUDE)
if(TARGET vmx_compiler_library)
  install(TARGETS vmx_compiler_library LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(VMX_BUILD_TOOLS)
  file(RELATIVE_PATH libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(vm-compile vm-run vm-dump PROPERTIES INSTALL_RPATH $ORIGIN/${libraries})
  install(TARGETS vm-compile vm-run vm-dump)
endif()

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/vmx)
install(EXPORT vmx NAMESPACE vmx:: FILE vmx-config.cmake DESTINATION ${package})
write_basic_package_version_file(vmx-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/vmx-config-version.cmake DESTINATION ${package})

file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
get_target_property(private_libraries vmx_static VMX_SYSTEM_LIBRARIES)
list(JOIN private_libraries " -l" private_libraries)
configure_file(cmake/vmx.pc.in vmx.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/vmx.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
