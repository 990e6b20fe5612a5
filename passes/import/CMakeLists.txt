add_bmm_pass_library(BMMImport
  SOURCES Assertions.cpp Calls.cpp Contractions.cpp Elementwise.cpp LinalgToBMM.cpp
    Operands.cpp Refusal.cpp Simplify.cpp Sizes.cpp Sums.cpp Tabulate.cpp Windows.cpp
  LINKS BMMDialect MLIRAffineDialect MLIRControlFlowDialect MLIRLinalgDialect
    MLIRPass MLIRSCFDialect MLIRTensorUtils MLIRTransforms)
