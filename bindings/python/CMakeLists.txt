find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python/vmx)
vmx_glob_sources(sources native/*.cc)
nanobind_add_module(vmx_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN vmx ${sources})
set_target_properties(vmx_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN/lib)
# With DT_RUNPATH, the loader would pass over a conda interpreter's own, newer libstdc++, and PyTorch would then not load.
target_link_options(vmx_python PRIVATE LINKER:--disable-new-dtags)
target_include_directories(vmx_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(vmx_python PRIVATE vmx Python::NumPy ${CMAKE_DL_LIBS})
if(TARGET vmx_compiler_library)
  add_dependencies(vmx_python vmx_compiler_library)
endif()

# Links make build/python importable, and keep it current without a build.
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/vmx vmx/*.py vmx/*.pyi vmx/py.typed)
foreach(module ${modules})
  file(RELATIVE_PATH original ${package} ${CMAKE_CURRENT_SOURCE_DIR}/vmx/${module})
  file(CREATE_LINK ${original} ${package}/${module} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS vmx_python LIBRARY DESTINATION .)
endif()
