//===- Lower.cpp - The bmm-lower pass -------------------------------------===//

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/CSE.h"
#include "passes/Passes.h"
#include "passes/lower/Families.h"
#include "passes/outline/Outline.h"
#include "passes/schedule/Scheduler.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_LOWERPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;

static void emitBody(Kernel &kernel) {
  switch (kernel.schedule.family) {
  case Family::Wgmma:
    return emitWgmmaKernel(kernel);
  case Family::Mma:
    return emitMmaKernel(kernel);
  case Family::Simt:
    return emitSimtKernel(kernel);
  case Family::Stream:
    return emitStreamKernel(kernel);
  case Family::Row:
    return kernel.target.isGpu() ? emitRowKernel(kernel)
                                 : emitCpuKernel(kernel);
  case Family::Cpu:
    return emitCpuKernel(kernel);
  case Family::Cublas:
    llvm_unreachable("the library has the code");
  }
}

static LogicalResult lowerKernel(KernelOp op) {
  if (Objection objection = checkKernel(op))
    return op.emitOpError() << "has an illegal schedule: " << *objection;
  if (op.getSchedule().getFamily() == Family::Cublas)
    return success();
  // A kernel of format 1 has no marks.
  Signature stated(op);
  markTensorMaps(op);
  if (!stated.tensorMaps.empty() &&
      !llvm::equal(stated.tensorMaps, Signature(op).tensorMaps,
                   [](auto &a, auto &b) { return a.name == b.name; }))
    return op.emitOpError("maps other operands than its schedule moves by TMA");

  IRRewriter rewriter(op);
  auto module = ModuleOp::create(rewriter, op.getLoc(), op.getSymName());
  module->setAttr(BMMDialect::kTarget,
                  TargetAttr::get(op.getContext(), op.getTarget(), 0, 0, 0, 0));
  Kernel kernel(op, module);
  emitBody(kernel);
  LLVM::ReturnOp::create(kernel.e, ValueRange());
  op.erase();

  // The emitters repeat themselves freely, and leave some values unused.
  DominanceInfo dominance(module);
  eliminateCommonSubExpressions(rewriter, dominance, module);
  module.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *inner) {
    if (inner->getNumResults() && isOpTriviallyDead(inner))
      inner->erase();
  });
  return success();
}

namespace {

struct LowerPass : bmm::impl::LowerPassBase<LowerPass> {
  void runOnOperation() override {
    if (failed(outlineKernels(getOperation())))
      return signalPassFailure();
    for (KernelOp op : llvm::to_vector(getOperation().getOps<KernelOp>()))
      if (failed(lowerKernel(op)))
        return signalPassFailure();
  }
};

} // namespace
