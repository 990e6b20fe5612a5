# What `cmake --install` lays out, and the package that find_package(BMM) reads.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/BMM)
set(mlir_headers ${CMAKE_INSTALL_INCLUDEDIR}/bmm/mlir)

# The C API and the tools, which need no LLVM where they are installed.
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(bmm-lsp-server bmm-opt bmm-run PROPERTIES
  INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_target_properties(bmm_runtime PROPERTIES EXPORT_NAME runtime)
install(TARGETS bmm bmm_runtime bmm-lsp-server bmm-opt bmm-run EXPORT BMMTargets
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${CMAKE_INSTALL_INCLUDEDIR}/bmm/third_party)
install(EXPORT BMMTargets NAMESPACE BMM:: DESTINATION ${package_dir})
install(DIRECTORY include/bmm TYPE INCLUDE)
install(DIRECTORY third_party/dlpack DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/bmm/third_party)

# The component MLIR: archives that link against the user's own MLIR 22.
set_target_properties(BMMDialect PROPERTIES EXPORT_NAME Dialect)
set_target_properties(BMMPasses PROPERTIES EXPORT_NAME Passes)
set_target_properties(BMMPipeline PROPERTIES EXPORT_NAME MLIR)
set_target_properties(BMMPlugin PROPERTIES EXPORT_NAME Plugin)
target_compile_features(BMMDialect INTERFACE cxx_std_20)
get_property(passes GLOBAL PROPERTY BMM_PASS_LIBRARIES)
install(TARGETS BMMDialect BMMTileDialect ${passes} BMMFamilies BMMPipeline BMMPlugin
  EXPORT BMMMLIRTargets
  LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR} ${mlir_headers})
install(EXPORT BMMMLIRTargets NAMESPACE BMM:: DESTINATION ${package_dir})
install(DIRECTORY dialect ${PROJECT_BINARY_DIR}/dialect DESTINATION ${mlir_headers}
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)
install(FILES passes/Passes.h ${PROJECT_BINARY_DIR}/passes/Passes.h.inc
  DESTINATION ${mlir_headers}/passes)
install(FILES lib/Compiler/Pipeline.h DESTINATION ${mlir_headers}/lib/Compiler)

configure_package_config_file(cmake/BMMConfig.cmake.in package/BMMConfig.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(package/BMMConfigVersion.cmake
  COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_dir})
