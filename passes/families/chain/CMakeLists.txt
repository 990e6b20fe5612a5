add_bmm_pass_library(BMMChainFamily
  SOURCES ChainFamily.cpp Crew.cpp Job.cpp Layout.cpp MmaFamily.cpp MmaKernel.cpp Scalars.cpp
    Stream.cpp WgmmaFamily.cpp WgmmaKernel.cpp
  LINKS BMMTiledFamily)
