# Run with -P. Fails if a file in FOLDER includes a header of the compiler from a folder that ALLOWED does not name.

cmake_minimum_required(VERSION 3.25)
file(GLOB_RECURSE files ${FOLDER}/*.h ${FOLDER}/*.cc)
foreach(file ${files})
  file(STRINGS ${file} lines REGEX "^#include \"compiler/[^/]+/")
  foreach(line ${lines})
    string(REGEX MATCH "compiler/([^/]+)/" ignored "${line}")
    if(NOT CMAKE_MATCH_1 IN_LIST ALLOWED)
      message(FATAL_ERROR "${file}: ${line}\nThis layer may use only: ${ALLOWED}")
    endif()
  endforeach()
endforeach()
file(TOUCH ${STAMP})
