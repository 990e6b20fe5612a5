add_bmm_pass_library(BMMBraidFamily
  SOURCES BraidFamily.cpp Layout.cpp MmaFamily.cpp MmaKernel.cpp Strands.cpp WgmmaFamily.cpp
    WgmmaKernel.cpp
  LINKS BMMChainFamily)
