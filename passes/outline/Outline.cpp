//===- Outline.cpp - From scheduled ops to kernels and launches -----------===//

#include "passes/outline/Outline.h"

#include "mlir/IR/Iterators.h"
#include "passes/Passes.h"
#include "passes/outline/HeadStarts.h"
#include "passes/outline/Launcher.h"
#include "passes/schedule/Split.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_OUTLINEPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;

namespace {
struct OutlinePass : bmm::impl::OutlinePassBase<OutlinePass> {
  void runOnOperation() override {
    if (failed(outlineKernels(getOperation())))
      signalPassFailure();
  }
};

} // namespace

static bool needsCopy(Operation *op, ShapeAnalysis &shapes) {
  if (auto fused = dyn_cast<FusedOp>(op); fused && fused.getUpdated())
    return !ShapeAnalysis::coincide(shapes.getLayout(fused.getResult(0)),
                                    shapes.getLayout(fused.getUpdated()->get()),
                                    shapes.getSizes(fused.getResult(0)));
  return isa<ConcatOp>(op) ||
         (isa<ReshapeOp, InsertOp>(op) && !shapes.isFree(op));
}

static LogicalResult checkIsFused(func::FuncOp function) {
  ShapeAnalysis shapes(function);
  if (failed(shapes.run()))
    return failure();
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (isa<MatmulOpInterface, GroupedMatmulOp, ReduceOp, PointwiseOp,
            ScatterOp, CompositeOp>(op))
      return op->emitOpError("is not fused; run --bmm-fuse and --bmm-schedule");
    if (needsCopy(op, shapes))
      return op->emitOpError("needs a copy; run --bmm-schedule");
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

static LogicalResult outlineFunction(func::FuncOp function,
                                     KernelTable &kernels) {
  ShapeAnalysis shapes(function);
  if (failed(shapes.run()))
    return failure();
  DenseMap<Operation *, NamedAttrList> starts =
      planHeadStarts(function, shapes);
  // The analysis names the fused ops' results, so they stay to the end.
  SmallVector<std::pair<FusedOp, SmallVector<Value>>> replacements;
  function.walk([&](FusedOp op) {
    replacements.emplace_back(
        op, Launcher(op, shapes, kernels, starts.lookup(op)).run());
  });
  for (auto &[op, results] : replacements) {
    op.replaceAllUsesWith(results);
    op.erase();
  }
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if ((isView(op) || isa<IotaOp>(op)) && op->use_empty())
      op->erase();
  });
  return success();
}

LogicalResult bmm::outlineKernels(ModuleOp module) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  for (func::FuncOp function : functions)
    if (failed(checkIsFused(function)))
      return failure();
  if (failed(splitIntoKernels(module)))
    return failure();
  KernelTable kernels(module);
  for (func::FuncOp function : functions)
    if (failed(outlineFunction(function, kernels)))
      return failure();
  return success();
}
