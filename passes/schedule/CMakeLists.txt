add_bmm_pass_library(BMMSchedule
  SOURCES Fission.cpp Parts.cpp Readers.cpp Repack.cpp Schedule.cpp Scheduler.cpp Split.cpp
          SplitPrecision.cpp
  LINKS BMMBufferize BMMFamilies MLIRPass)
