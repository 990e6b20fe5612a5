add_bmm_pass_library(BMMLowerGpu
  SOURCES Barrier.cpp Convoy.cpp Gpu.cpp
  LINKS BMMLower MLIRNVVMDialect)
