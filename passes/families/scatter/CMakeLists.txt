add_bmm_pass_library(BMMScatterFamily
  SOURCES Family.cpp Kernel.cpp
  LINKS BMMFamily BMMLowerCpu BMMLowerGpu)
