add_bmm_pass_library(BMMWgmmaFamily
  SOURCES Backlog.cpp Cost.cpp Family.cpp Kernel.cpp Layout.cpp MainLoop.cpp Ring.cpp
  LINKS BMMTiledFamily)
