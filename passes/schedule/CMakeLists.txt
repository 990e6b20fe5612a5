add_bmm_pass_library(BMMSchedule
  SOURCES Fission.cpp Merger.cpp Parts.cpp Readers.cpp Reductions.cpp Repack.cpp Schedule.cpp
          Scheduler.cpp Split.cpp SplitPrecision.cpp
  LINKS BMMBufferize BMMFamilies BMMFuse MLIRPass)
