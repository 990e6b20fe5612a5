add_bmm_pass_library(BMMBufferize
  SOURCES Bufferize.cpp Memory.cpp Overwrite.cpp
  LINKS BMMAnalysis MLIRPass)
