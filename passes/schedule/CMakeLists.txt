add_bmm_pass_library(BMMSchedule
  SOURCES Fission.cpp Schedule.cpp Scheduler.cpp Steps.cpp
  LINKS BMMBufferize BMMFamilies MLIRPass)
