add_bmm_pass_library(BMMStreamFamily
  SOURCES Cost.cpp Family.cpp Kernel.cpp
  LINKS BMMFamily BMMLowerGpu)
