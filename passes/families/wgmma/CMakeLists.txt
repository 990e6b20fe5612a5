add_bmm_pass_library(BMMWgmmaFamily
  SOURCES Backlog.cpp Conversion.cpp Cost.cpp Family.cpp Kernel.cpp Layout.cpp MainLoop.cpp Ring.cpp Scales.cpp
  LINKS BMMTiledFamily)
