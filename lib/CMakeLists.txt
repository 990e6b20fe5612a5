add_bmm_library(BMMRuntime NO_MLIR
  SOURCES Runtime/Arguments.cpp Runtime/Artifact.cpp Runtime/Cublas.cpp Runtime/Cuda.cpp
    Runtime/Destinations.cpp Runtime/Event.cpp Runtime/Executable.cpp Runtime/Fork.cpp Runtime/Kernel.cpp
    Runtime/HostLaunch.cpp Runtime/Migration.cpp Runtime/Model.cpp Runtime/Program.cpp Runtime/Replays.cpp Runtime/Report.cpp
    Runtime/Threads.cpp
  LINKS LLVMSupport LLVMTargetParser)

# UBSan would look for a signature in front of generated code.
set_source_files_properties(Runtime/HostLaunch.cpp PROPERTIES
  COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)

add_bmm_library(BMMCache NO_MLIR
  SOURCES Cache/DiskCache.cpp Cache/KernelCache.cpp
  LINKS BMMRuntime)

add_bmm_library(BMMPartition NO_MLIR
  SOURCES Partition/Footprint.cpp Partition/Graph.cpp Partition/Partition.cpp
  LINKS BMMRuntime)

add_bmm_library(BMMPipeline
  SOURCES Compiler/Pipeline.cpp
  DEPENDS BMMTileIncGen BMMPassesIncGen
  LINKS BMMPasses MLIRArithToLLVM MLIRControlFlowToLLVM MLIRMathToLLVM
    MLIRMLProgramDialect MLIRNVVMToLLVM MLIRSCFToControlFlow MLIRUBToLLVM MLIRVectorToLLVM)

add_bmm_library(BMMCompiler
  SOURCES Compiler/Assembler.cpp Compiler/Autotune.cpp Compiler/Codegen.cpp
    Compiler/Compilation.cpp Compiler/Constants.cpp Compiler/Convoys.cpp Compiler/Export.cpp
    Compiler/HostImage.cpp Compiler/Interpret.cpp
    Compiler/Jit.cpp Compiler/Limits.cpp Compiler/PlanBuilder.cpp Compiler/Signs.cpp
    Compiler/SizeClass.cpp Compiler/SourceText.cpp Compiler/Specialize.cpp Compiler/Testbed.cpp Compiler/Unit.cpp
  DEPENDS BMMTileIncGen BMMPassesIncGen
  LINKS BMMCache BMMPipeline BMMReference MLIRBuiltinToLLVMIRTranslation
    MLIRLLVMToLLVMIRTranslation MLIRNVVMToLLVMIRTranslation MLIRParser
    MLIRTargetLLVMIRExport)

add_bmm_library(BMMReference
  SOURCES Reference/Chains.cpp Reference/Compare.cpp Reference/Interpreter.cpp Reference/Scalars.cpp
    Reference/Tables.cpp Reference/Tensor.cpp Reference/gpu/Cluster.cpp Reference/gpu/Control.cpp
    Reference/gpu/Copies.cpp Reference/gpu/Fragments.cpp Reference/gpu/GlobalMemory.cpp
    Reference/gpu/KernelOp.cpp Reference/gpu/Places.cpp Reference/gpu/SharedMemory.cpp
    Reference/gpu/Views.cpp Reference/gpu/Waits.cpp
  DEPENDS BMMTileIncGen
  LINKS BMMDialect BMMTileDialect)

add_bmm_library(BMMRuntimeCAPI NO_MLIR
  SOURCES CAPI/CAPI.cpp
  LINKS BMMRuntime)
target_compile_definitions(BMMRuntimeCAPI PRIVATE BMM_VERSION="${PROJECT_VERSION}")

add_bmm_library(BMMCAPI
  SOURCES CAPI/Compile.cpp
  DEPENDS BMMTileIncGen
  LINKS BMMCompiler BMMPartition BMMRuntimeCAPI)

# add_bmm_shared_library(<name> <library>...) exports the C functions of each
# library, and nothing else. It is never unloaded, since its kernels are not.
function(add_bmm_shared_library name)
  add_library(${name} SHARED)
  foreach(library IN LISTS ARGN)
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:${library}>)
  endforeach()
  target_link_libraries(${name} PRIVATE ${ARGN})
  target_include_directories(${name} INTERFACE
    "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/third_party>")
  target_link_options(${name} PRIVATE LINKER:--no-undefined LINKER:-z,nodelete
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/CAPI/exports.map)
  set_target_properties(${name} PROPERTIES SOVERSION 1)
endfunction()

# The one copy of LLVM, which the tools and the Python module share.
add_bmm_shared_library(bmm BMMRuntimeCAPI BMMCAPI BMMTools)
# Runs artifacts, and holds no compiler.
add_bmm_shared_library(bmm_runtime BMMRuntimeCAPI)
