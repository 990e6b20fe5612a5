add_bmm_pass_library(BMMRowFamily
  SOURCES Cost.cpp Family.cpp GpuKernel.cpp Layout.cpp Row.cpp SkewedRow.cpp
  LINKS BMMFamily BMMLowerCpu BMMLowerGpu)
