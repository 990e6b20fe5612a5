add_bmm_library(BMMTools
  SOURCES bmm-opt/Opt.cpp bmm-run/Npy.cpp bmm-run/Run.cpp bmm-run/Runner.cpp
  DEPENDS BMMDialectIncGen BMMPassesIncGen
  LINKS BMMCompiler BMMReference MLIROptLib)

foreach(tool Opt Run)
  string(TOLOWER bmm-${tool} name)
  add_executable(${name} Main.cpp)
  target_compile_definitions(${name} PRIVATE BMM_MAIN=bmm${tool}Main)
  target_link_libraries(${name} PRIVATE bmm)
endforeach()
