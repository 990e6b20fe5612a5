add_bmm_pass_library(BMMLowerCpu
  SOURCES HostFunction.cpp Sweep.cpp Turntable.cpp Vectors.cpp
  LINKS BMMLower)
