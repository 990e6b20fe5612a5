add_bmm_pass_library(BMMLowerGpu
  SOURCES Barrier.cpp Gpu.cpp
  LINKS BMMLower MLIRNVVMDialect)
