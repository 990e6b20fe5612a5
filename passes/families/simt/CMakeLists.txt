add_bmm_pass_library(BMMSimtFamily
  SOURCES Family.cpp
  LINKS BMMTiledFamily)
