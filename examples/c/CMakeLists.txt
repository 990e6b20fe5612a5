cmake_minimum_required(VERSION 3.25)
project(bmm-examples C CXX)

find_package(BMM 0.1 REQUIRED)

add_executable(jit jit.c)
target_link_libraries(jit PRIVATE BMM::bmm)

# Compiles product.mlir at build time, for a program that holds no compiler.
add_custom_command(OUTPUT product.bmm DEPENDS product.mlir
  COMMAND BMM::bmm-run ${CMAKE_CURRENT_SOURCE_DIR}/product.mlir
    --target=cpu,sm_80,sm_90a --emit=artifact -o product.bmm)
add_executable(ahead-of-time ahead_of_time.cpp product.bmm)
target_compile_features(ahead-of-time PRIVATE cxx_std_17)
target_link_libraries(ahead-of-time PRIVATE BMM::runtime)

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE BMM::runtime)
