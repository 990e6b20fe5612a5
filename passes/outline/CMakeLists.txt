add_bmm_pass_library(BMMOutline
  SOURCES Launcher.cpp Outline.cpp
  LINKS BMMSchedule)
