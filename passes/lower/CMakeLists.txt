add_bmm_pass_library(BMMLower
  SOURCES Emitter.cpp Epilogue.cpp Evaluator.cpp Factors.cpp Kernel.cpp Loops.cpp Memory.cpp
    Pairs.cpp Remapped.cpp Rounding.cpp Subroutine.cpp Summation.cpp Table.cpp Transcendentals.cpp Unaligned.cpp
  LINKS BMMAnalysis MLIRLLVMDialect MLIRSCFDialect MLIRTransforms MLIRVectorDialect)

add_subdirectory(cpu)
add_subdirectory(gpu)
add_subdirectory(tile)
