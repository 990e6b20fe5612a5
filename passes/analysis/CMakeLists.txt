add_bmm_pass_library(BMMAnalysis
  SOURCES Extent.cpp Layouts.cpp LoopOrder.cpp Problem.cpp
    ProblemBuilder.cpp Settled.cpp Shapes.cpp Target.cpp TinyRun.cpp Traits.cpp
  LINKS BMMDialect)
