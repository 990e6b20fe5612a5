add_bmm_pass_library(BMMStreamFamily
  SOURCES Cost.cpp Crew.cpp Family.cpp Kernel.cpp PackedProduct.cpp
  LINKS BMMFamily BMMLowerGpu)
