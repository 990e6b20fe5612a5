add_bmm_pass_library(BMMMmaFamily
  SOURCES Family.cpp
  LINKS BMMTiledFamily)
