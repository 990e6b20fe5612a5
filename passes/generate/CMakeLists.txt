add_bmm_pass_library(BMMPasses
  SOURCES Generate.cpp
  LINKS BMMFuse BMMImport BMMLowerTiles BMMOutline)
