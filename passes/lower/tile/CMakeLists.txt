add_bmm_pass_library(BMMLowerTiles
  SOURCES Control.cpp Copies.cpp Dots.cpp Expand.cpp Fragments.cpp GlobalMemory.cpp Groups.cpp
    Loader.cpp Relays.cpp Share.cpp SharedMemory.cpp SharedTile.cpp ToNVVM.cpp View.cpp Waits.cpp Wgmma.cpp
  LINKS BMMLowerGpu BMMTileDialect MLIRSCFTransforms)
