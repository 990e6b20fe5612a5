add_bmm_pass_library(BMMCpuFamily
  SOURCES BatchKernel.cpp BlockedKernel.cpp ChainFamily.cpp ChainKernel.cpp ChainProducts.cpp
    Cost.cpp Cpu.cpp Family.cpp Layout.cpp MapKernel.cpp Pack.cpp Prefetch.cpp Tile.cpp
  LINKS BMMFamily BMMLowerCpu)
