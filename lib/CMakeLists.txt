add_bmm_library(BMMRuntime NO_MLIR
  SOURCES Runtime/Arguments.cpp Runtime/Artifact.cpp Runtime/Cublas.cpp Runtime/Cuda.cpp
    Runtime/Executable.cpp Runtime/Kernel.cpp Runtime/Program.cpp
    Runtime/Report.cpp
  LINKS LLVMSupport LLVMTargetParser)

add_bmm_library(BMMCache NO_MLIR
  SOURCES Cache/DiskCache.cpp Cache/KernelCache.cpp
  LINKS BMMRuntime)

add_bmm_library(BMMCompiler
  SOURCES Compiler/Assembler.cpp Compiler/Autotune.cpp Compiler/Codegen.cpp Compiler/Compilation.cpp
    Compiler/HostImage.cpp Compiler/Jit.cpp Compiler/Pipeline.cpp
    Compiler/PlanBuilder.cpp Compiler/Testbed.cpp Compiler/Unit.cpp
  DEPENDS BMMDialectIncGen BMMPassesIncGen
  LINKS BMMCache BMMPasses MLIRArithToLLVM MLIRBuiltinToLLVMIRTranslation
    MLIRControlFlowToLLVM MLIRLLVMToLLVMIRTranslation MLIRMathToLLVM
    MLIRNVVMToLLVM MLIRNVVMToLLVMIRTranslation MLIRParser MLIRSCFToControlFlow
    MLIRTargetLLVMIRExport MLIRUBToLLVM MLIRVectorToLLVM)

add_bmm_library(BMMReference
  SOURCES Reference/Compare.cpp Reference/Interpreter.cpp Reference/Scalars.cpp
    Reference/Tensor.cpp
  DEPENDS BMMDialectIncGen
  LINKS BMMDialect)

add_bmm_library(BMMCAPI
  SOURCES CAPI/CAPI.cpp
  DEPENDS BMMDialectIncGen
  LINKS BMMCompiler)
set_source_files_properties(CAPI/CAPI.cpp PROPERTIES
  COMPILE_DEFINITIONS BMM_VERSION="${PROJECT_VERSION}")

# The one copy of LLVM, which the tools and the Python module share.
add_library(bmm SHARED $<TARGET_OBJECTS:BMMCAPI> $<TARGET_OBJECTS:BMMTools>)
target_link_libraries(bmm PRIVATE BMMCompiler BMMReference MLIROptLib)
target_link_options(bmm PRIVATE LINKER:--no-undefined LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/CAPI/exports.map)
