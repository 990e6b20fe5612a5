add_bmm_pass_library(BMMRowFamily
  SOURCES ColumnKernel.cpp Cost.cpp Family.cpp Folds.cpp GpuKernel.cpp HostKernel.cpp Layout.cpp Row.cpp
          SkewedRow.cpp Step.cpp
  LINKS BMMFamily BMMLowerCpu BMMLowerGpu)
