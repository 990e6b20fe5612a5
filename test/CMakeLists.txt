# Each reader is compiled again for its fuzzer, with coverage and sanitizers.
function(add_bmm_fuzzer name fuzzer reader)
  add_executable(${name} EXCLUDE_FROM_ALL ${fuzzer} ${PROJECT_SOURCE_DIR}/${reader})
  set(flags -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(${name} PRIVATE ${flags})
  target_link_options(${name} PRIVATE ${flags})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_bmm_fuzzer(fuzz-artifact fuzz/ArtifactFuzzer.cpp lib/Runtime/Artifact.cpp BMMRuntime)
  add_bmm_fuzzer(fuzz-npy fuzz/NpyFuzzer.cpp tools/bmm-run/Npy.cpp BMMReference BMMRuntime)
  add_bmm_fuzzer(fuzz-source fuzz/SourceFuzzer.cpp lib/Compiler/SourceText.cpp BMMCompiler)
  file(GLOB dialect ${PROJECT_SOURCE_DIR}/dialect/*.cpp)
  target_sources(fuzz-source PRIVATE ${dialect})
endif()

find_program(BMM_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR})
find_package(GTest QUIET)
if(NOT BMM_LIT OR NOT GTest_FOUND)
  message(STATUS "No lit or no GoogleTest: the tests will not be built")
  return()
endif()

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${BMM_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR})

add_library(BMMUnitTests OBJECT unit/ArtifactTest.cpp unit/CacheTest.cpp
  unit/CAPITest.cpp unit/ReferenceTest.cpp unit/ThreadsTest.cpp)
add_dependencies(BMMUnitTests BMMTileIncGen)
target_include_directories(BMMUnitTests SYSTEM PRIVATE
  $<TARGET_PROPERTY:GTest::gtest,INTERFACE_INCLUDE_DIRECTORIES>)
target_precompile_headers(BMMUnitTests REUSE_FROM BMMPrecompiled)
set_source_files_properties(unit/ArtifactTest.cpp PROPERTIES
  COMPILE_DEFINITIONS BMM_KEPT="${CMAKE_CURRENT_SOURCE_DIR}/artifacts")
add_executable(bmm-unit-tests)
target_link_libraries(bmm-unit-tests PRIVATE
  BMMUnitTests BMMCAPI BMMReference GTest::gtest_main)
add_test(NAME unit COMMAND bmm-unit-tests --gtest_brief=1)

# The runtime and the cache need no MLIR, and so are quickly compiled again.
file(GLOB threaded ${PROJECT_SOURCE_DIR}/lib/Cache/*.cpp ${PROJECT_SOURCE_DIR}/lib/Runtime/*.cpp)
add_executable(bmm-race-tests EXCLUDE_FROM_ALL ${threaded} unit/CacheTest.cpp unit/ThreadsTest.cpp)
target_compile_options(bmm-race-tests PRIVATE -g -fsanitize=thread)
target_link_options(bmm-race-tests PRIVATE -fsanitize=thread)
target_link_libraries(bmm-race-tests PRIVATE LLVMSupport LLVMTargetParser GTest::gtest_main)
set_target_properties(bmm-race-tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_custom_target(check USES_TERMINAL
  COMMAND ${CMAKE_CTEST_COMMAND} --verbose
  DEPENDS bmm-lsp-server bmm-opt bmm-run bmm-unit-tests bmm_runtime BMMPlugin)
