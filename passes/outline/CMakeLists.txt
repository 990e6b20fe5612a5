add_bmm_pass_library(BMMOutline
  SOURCES HeadStarts.cpp Launcher.cpp Outline.cpp
  LINKS BMMSchedule)
