add_bmm_pass_library(BMMImport
  SOURCES Calls.cpp Elementwise.cpp LinalgToBMM.cpp Operands.cpp
    Refusal.cpp Simplify.cpp Sums.cpp Windows.cpp
  LINKS BMMDialect MLIRLinalgDialect MLIRPass MLIRTensorUtils MLIRTransforms)
