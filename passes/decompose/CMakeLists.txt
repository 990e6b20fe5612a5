add_bmm_pass_library(BMMDecompose
  SOURCES Algebra.cpp Decompose.cpp Moments.cpp Norms.cpp Reductions.cpp
  LINKS BMMAnalysis MLIRPass)
