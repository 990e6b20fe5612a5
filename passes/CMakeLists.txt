bmm_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name BMM)
bmm_tablegen(Passes.td passes.md -gen-pass-doc)
add_public_tablegen_target(BMMPassesIncGen)

add_bmm_library(BMMPasses
  SOURCES
    analysis/LoopOrder.cpp analysis/Problem.cpp analysis/Shapes.cpp
    fuse/Fuse.cpp fuse/Group.cpp fuse/IterationSpace.cpp fuse/NarrowProducts.cpp
    fuse/RowAnalysis.cpp fuse/SharedValues.cpp fuse/Terms.cpp
    import/Elementwise.cpp import/LinalgToBMM.cpp import/Operands.cpp
    import/Sums.cpp
    lower/Emitter.cpp lower/Epilogue.cpp lower/Evaluator.cpp lower/Factors.cpp
    lower/Kernel.cpp lower/Lower.cpp lower/Memory.cpp lower/Rounding.cpp
    lower/Row.cpp lower/SkewedRow.cpp lower/Subroutine.cpp lower/Summation.cpp
    lower/Transcendentals.cpp
    lower/cpu/BatchKernel.cpp lower/cpu/BlockedKernel.cpp lower/cpu/Cpu.cpp
    lower/cpu/CpuKernel.cpp lower/cpu/MapKernel.cpp lower/cpu/Pack.cpp
    lower/cpu/Prefetch.cpp lower/cpu/Tile.cpp lower/cpu/Vectors.cpp
    lower/gpu/Backlog.cpp lower/gpu/Barrier.cpp lower/gpu/ClusterSum.cpp
    lower/gpu/Gpu.cpp lower/gpu/MainLoop.cpp lower/gpu/MmaKernel.cpp
    lower/gpu/Pipeline.cpp lower/gpu/RegisterLhs.cpp lower/gpu/Relay.cpp
    lower/gpu/Ring.cpp lower/gpu/RowKernel.cpp lower/gpu/SimtKernel.cpp
    lower/gpu/StreamKernel.cpp lower/gpu/TileLoader.cpp lower/gpu/TileOrder.cpp
    lower/gpu/WarpTile.cpp lower/gpu/WgmmaKernel.cpp
    outline/KernelCall.cpp outline/Launcher.cpp outline/Outline.cpp outline/SplitPrecision.cpp
    schedule/CpuCost.cpp schedule/CpuLayout.cpp
    schedule/CpuModel.cpp schedule/Fission.cpp schedule/Library.cpp schedule/Model.cpp schedule/Resources.cpp
    schedule/RowModel.cpp schedule/Schedule.cpp schedule/Scheduler.cpp schedule/Steps.cpp
    schedule/StreamModel.cpp schedule/Target.cpp schedule/TiledModels.cpp
    schedule/WgmmaModel.cpp
  DEPENDS BMMDialectIncGen BMMPassesIncGen
  LINKS BMMDialect MLIRLinalgDialect MLIRLLVMDialect MLIRNVVMDialect MLIRPass
    MLIRSCFDialect MLIRTensorUtils MLIRTransforms MLIRVectorDialect)
