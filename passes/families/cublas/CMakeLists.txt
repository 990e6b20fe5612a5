add_bmm_pass_library(BMMCublasFamily
  SOURCES Family.cpp
  LINKS BMMFamily)
