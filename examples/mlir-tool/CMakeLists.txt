cmake_minimum_required(VERSION 3.25)
project(count-kernels C CXX)

find_package(BMM 0.1 REQUIRED COMPONENTS MLIR)

add_executable(count-kernels count_kernels.cpp)
target_link_libraries(count-kernels PRIVATE BMM::MLIR MLIRParser)
