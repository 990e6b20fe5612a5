add_bmm_pass_library(BMMScatterFamily
  SOURCES Choice.cpp Family.cpp Kernel.cpp LastWrites.cpp RowSums.cpp Update.cpp
  LINKS BMMFamily BMMLowerCpu BMMLowerGpu)
