add_bmm_pass_library(BMMLowerCpu
  SOURCES HostFunction.cpp
  LINKS BMMLower)
