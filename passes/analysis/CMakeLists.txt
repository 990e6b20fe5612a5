add_bmm_pass_library(BMMAnalysis
  SOURCES LoopOrder.cpp Problem.cpp Shapes.cpp Target.cpp TinyRun.cpp Traits.cpp
  LINKS BMMDialect)
