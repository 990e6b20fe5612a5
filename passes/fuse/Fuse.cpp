//===- Fuse.cpp - The order of fusion's steps -----------------------------===//

#include "passes/Passes.h"
#include "passes/analysis/Target.h"
#include "passes/decompose/Decompose.h"
#include "passes/fuse/BlockFuser.h"
#include "passes/fuse/Chains.h"
#include "passes/fuse/Choices.h"
#include "passes/fuse/FreshTables.h"
#include "passes/fuse/GatheredSums.h"
#include "passes/fuse/Indexing.h"
#include "passes/fuse/Inserts.h"
#include "passes/fuse/Lookups.h"
#include "passes/fuse/Maps.h"
#include "passes/fuse/NarrowProducts.h"
#include "passes/fuse/Norms.h"
#include "passes/fuse/Pads.h"
#include "passes/fuse/Recompute.h"
#include "passes/fuse/Reductions.h"
#include "passes/fuse/SharedValues.h"
#include "passes/fuse/SideProducts.h"
#include "passes/fuse/Terms.h"
#include "passes/fuse/Unpacking.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_FUSEPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;

namespace {
struct FusePass : bmm::impl::FusePassBase<FusePass> {
  using Base::Base;

  LogicalResult fuse(func::FuncOp function) {
    ShapeAnalysis shapes(function);
    if (failed(shapes.run()))
      return failure();
    if (viewWholeLookups(function, shapes)) {
      OpPassManager cleanup(func::FuncOp::getOperationName());
      cleanup.addPass(createCanonicalizerPass());
      shapes = ShapeAnalysis(function);
      if (failed(runPipeline(cleanup, function)) || failed(shapes.run()))
        return failure();
    }
    llvm::SetVector<Block *> blocks;
    function.walk([&](Operation *op) {
      if (isProduct(op) || isa<ReduceOp, PointwiseOp, ScatterOp>(op))
        blocks.insert(op->getBlock());
    });
    // With no target, fusion is for a GPU with tensor cores.
    auto target =
        getOperation()->getAttrOfType<TargetAttr>(BMMDialect::kTarget);
    bool hasTensorCores = !target || Target::get(target).hasMma(),
         onCpu = shapes.isForCpu();
    for (Block *block : blocks) {
      concatenateInserts(*block, shapes);
      padInserts(*block, shapes);
      hoistSlices(*block, shapes);
      // A chain rounds in other places.
      if ((hasTensorCores || onCpu) &&
          !getOperation()->hasAttr(BMMDialect::kExactRounding))
        formChains(*block, shapes, onCpu, remarks);
      chooseAmongParts(*block, shapes);
      chooseAmongUpdates(*block, shapes);
      invertScatters(*block, shapes);
      startTablesAfresh(*block, shapes, target && !onCpu);
      mergeRows(*block, shapes);
      recomputeCheapValues(*block, shapes);
      recomputeForEachPass(*block, shapes);
      followMemory(*block, shapes);
      fuseBlock(*block, shapes,
                hasTensorCores ? SideProducts::arrange(*block, shapes)
                               : SideProducts(),
                remarks);
      computeInPads(*block, shapes);
      unpackInPrologues(*block, shapes);
      unrollGatheredSums(*block, shapes);
    }
    if (!onCpu)
      for (Block *block : blocks)
        foldNormsIntoFactors(*block);
    return mergeMaps(function);
  }

  void runOnOperation() override {
    if (failed(decompose(getOperation())))
      return signalPassFailure();
    widenNarrowProducts(getOperation());
    if (getOperation()
            .walk([&](func::FuncOp function) -> WalkResult {
              return fuse(function);
            })
            .wasInterrupted())
      return signalPassFailure();
    foldSumsIntoFactors(getOperation());
    roundSharedValues(getOperation());
  }
};

} // namespace
