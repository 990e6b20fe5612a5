add_bmm_library(BMMTools
  SOURCES bmm-lsp-server/LspServer.cpp bmm-opt/Opt.cpp bmm-run/Npy.cpp
    bmm-run/Run.cpp bmm-run/Runner.cpp
  DEPENDS BMMTileIncGen BMMPassesIncGen
  LINKS BMMCompiler BMMReference MLIRLspServerLib MLIROptLib)

function(add_bmm_tool name main)
  add_executable(${name} Main.cpp)
  target_compile_definitions(${name} PRIVATE BMM_MAIN=${main})
  target_link_libraries(${name} PRIVATE bmm)
endfunction()
add_bmm_tool(bmm-lsp-server bmmLspServerMain)
add_bmm_tool(bmm-opt bmmOptMain)
add_bmm_tool(bmm-run bmmRunMain)

# The plugin holds our code alone, and takes MLIR from the tool that loads it.
add_bmm_library(BMMPluginEntry SOURCES bmm-plugin/Plugin.cpp)
set_source_files_properties(bmm-plugin/Plugin.cpp PROPERTIES
  COMPILE_DEFINITIONS BMM_VERSION="${PROJECT_VERSION}")
add_library(BMMPlugin MODULE)
get_property(passes GLOBAL PROPERTY BMM_PASS_LIBRARIES)
foreach(library BMMPluginEntry BMMDialect BMMTileDialect BMMPipeline ${passes})
  target_sources(BMMPlugin PRIVATE $<TARGET_OBJECTS:${library}>)
endforeach()
set_target_properties(BMMPlugin PROPERTIES PREFIX "")

# For tools/dev lint. It needs Clang's headers, and takes their code from clang-tidy.
add_library(TidyScope MODULE EXCLUDE_FROM_ALL TidyScope.cpp)
set_target_properties(TidyScope PROPERTIES PREFIX "")

# For tools/dev fit.
add_bmm_library(BMMEstimate SOURCES fit/Estimate.cpp
  DEPENDS BMMTileIncGen BMMPassesIncGen LINKS BMMCompiler)
add_executable(bmm-estimate $<TARGET_OBJECTS:BMMEstimate>)
target_link_libraries(bmm-estimate PRIVATE BMMEstimate)
