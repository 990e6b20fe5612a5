# Compiler flags, the precompiled header and TableGen rules that all parts share.

include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR} ${PROJECT_SOURCE_DIR}/third_party
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
add_compile_options(-Wall -Wextra -Wno-unused-parameter
  -Wno-missing-field-initializers -Wno-deprecated-declarations
  -ffunction-sections -fdata-sections)

add_library(BMMPrecompiled OBJECT ${PROJECT_SOURCE_DIR}/cmake/Precompiled.cpp)
target_precompile_headers(BMMPrecompiled PRIVATE
  ${PROJECT_SOURCE_DIR}/cmake/Precompiled.h)

# add_bmm_library(<name> SOURCES ... [LINKS ...] [DEPENDS ...] [NO_MLIR])
function(add_bmm_library name)
  cmake_parse_arguments(ARG "NO_MLIR" "" "SOURCES;LINKS;DEPENDS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_LINKS})
  if(ARG_DEPENDS)
    add_dependencies(${name} ${ARG_DEPENDS})
  endif()
  if(NOT ARG_NO_MLIR)
    target_precompile_headers(${name} REUSE_FROM BMMPrecompiled)
  endif()
endfunction()

# bmm_tablegen(<file.td> <output> <mlir-tblgen flags>...)
macro(bmm_tablegen definitions output)
  set(LLVM_TARGET_DEFINITIONS ${definitions})
  mlir_tablegen(${output} ${ARGN})
endmacro()
