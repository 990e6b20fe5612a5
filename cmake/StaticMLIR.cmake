# Finds MLIR 22 and makes its targets link LLVM's static archives. A process
# that also holds Triton, JAX or llvmlite then never sees our copy of LLVM.

find_package(MLIR CONFIG QUIET HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR
    "bmm-jit needs MLIR 22. On Debian, run tools/dev setup, or install "
    "libmlir-22-dev, mlir-22-tools, llvm-22-dev and libzstd-dev. Elsewhere, "
    "pass -DMLIR_DIR=<prefix>/lib/cmake/mlir.")
endif()

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

llvm_map_components_to_libnames(llvm_archives
  core support passes nativecodegen NVPTX runtimedyld irreader bitwriter
  frontendopenmp linker SupportLSP)
add_library(BMMStaticLLVM INTERFACE)
target_link_libraries(BMMStaticLLVM INTERFACE ${llvm_archives})

get_directory_property(imported IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "^(MLIR|LLVM).")
foreach(target IN LISTS imported)
  get_target_property(links ${target} INTERFACE_LINK_LIBRARIES)
  if(links)
    list(TRANSFORM links REPLACE "^LLVM$" BMMStaticLLVM)
    list(FILTER links EXCLUDE REGEX "libz3|Polly")
    set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES ${links})
  endif()
endforeach()

find_program(BMM_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR})
if(BMM_LLD)
  cmake_path(GET BMM_LLD PARENT_PATH lld_dir)
  add_link_options(-B${lld_dir} -fuse-ld=lld)
endif()
add_link_options(LINKER:--gc-sections LINKER:--as-needed LINKER:--build-id=sha1)
