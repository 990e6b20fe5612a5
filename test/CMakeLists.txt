find_program(BMM_LIT NAMES lit llvm-lit HINTS ${LLVM_TOOLS_BINARY_DIR})
find_package(GTest QUIET)
if(NOT BMM_LIT OR NOT GTest_FOUND)
  message(STATUS "No lit or no GoogleTest: the tests will not be built")
  return()
endif()

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${BMM_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR})

add_library(BMMUnitTests OBJECT unit/ArtifactTest.cpp unit/CacheTest.cpp
  unit/CAPITest.cpp unit/ReferenceTest.cpp)
add_dependencies(BMMUnitTests BMMDialectIncGen)
target_include_directories(BMMUnitTests SYSTEM PRIVATE
  $<TARGET_PROPERTY:GTest::gtest,INTERFACE_INCLUDE_DIRECTORIES>)
target_precompile_headers(BMMUnitTests REUSE_FROM BMMPrecompiled)
add_executable(bmm-unit-tests)
target_link_libraries(bmm-unit-tests PRIVATE
  BMMUnitTests BMMCAPI BMMReference GTest::gtest_main)
add_test(NAME unit COMMAND bmm-unit-tests --gtest_brief=1)

add_custom_target(check USES_TERMINAL
  COMMAND ${CMAKE_CTEST_COMMAND} --verbose
  DEPENDS bmm-opt bmm-run bmm-unit-tests)
