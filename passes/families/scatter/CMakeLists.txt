add_bmm_pass_library(BMMScatterFamily
  SOURCES Family.cpp Kernel.cpp RowSums.cpp Update.cpp
  LINKS BMMFamily BMMLowerCpu BMMLowerGpu)
