# Most of the time that a source takes goes into its headers, so the sources of one folder are compiled together. Names
# that are private to a file must therefore differ within its folder.
#
# CMake's own unity files hold absolute paths, which would keep ccache from sharing results between checkouts.

option(VMX_UNITY_BUILD "Compile the sources of a folder together" ON)

# Sets `result` to the files to compile in place of the sources that follow, which are named from `root`.
function(vmx_unity_file result name root)
  set(text "// NOLINTBEGIN(bugprone-suspicious-include)\n")
  foreach(source ${ARGN})
    file(RELATIVE_PATH source ${root} ${source})
    string(APPEND text "#include \"${source}\"\n")
  endforeach()
  set(path ${PROJECT_BINARY_DIR}/generated/unity/${name}.cc)
  file(CONFIGURE OUTPUT ${path} CONTENT "${text}// NOLINTEND(bugprone-suspicious-include)\n")
  set(${result} ${path} PARENT_SCOPE)
endfunction()

# Sets `result` to what to compile for the sources that match the patterns: a unity file for each folder.
function(vmx_glob_sources result)
  cmake_parse_arguments(PARSE_ARGV 1 arg RECURSE "" "")
  set(mode GLOB)
  if(arg_RECURSE)
    set(mode GLOB_RECURSE)
  endif()
  file(${mode} sources CONFIGURE_DEPENDS ${arg_UNPARSED_ARGUMENTS})
  if(NOT VMX_UNITY_BUILD)
    set(${result} ${sources} PARENT_SCOPE)
    return()
  endif()

  set(names)
  foreach(source ${sources})
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
    cmake_path(GET name PARENT_PATH name)
    string(REPLACE / - name ${name})
    list(APPEND names ${name})
    list(APPEND sources_of_${name} ${source})
  endforeach()
  list(REMOVE_DUPLICATES names)
  set(units)
  foreach(name ${names})
    vmx_unity_file(unit ${name} ${PROJECT_SOURCE_DIR} ${sources_of_${name}})
    list(APPEND units ${unit})
  endforeach()
  set(${result} ${units} PARENT_SCOPE)
endfunction()
