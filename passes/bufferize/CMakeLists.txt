add_bmm_pass_library(BMMBufferize
  SOURCES Bufferize.cpp Memory.cpp
  LINKS BMMAnalysis MLIRPass)
