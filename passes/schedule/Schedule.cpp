//===- Schedule.cpp - The bmm-schedule pass -------------------------------===//

#include "passes/Passes.h"
#include "passes/schedule/Scheduler.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;

static void copyOperand(OpOperand &operand) {
  OpBuilder builder(operand.getOwner());
  operand.set(createCopy(builder, operand.getOwner()->getLoc(), operand.get())
                  .getResult(0));
}

/// Copies the input of each reshape that is no view, and each result that is
/// not a whole, dense buffer of its own.
static LogicalResult insertCopies(func::FuncOp function) {
  ShapeAnalysis shapes(function);
  if (failed(shapes.run()))
    return failure();
  function.walk([&](ReshapeOp reshape) {
    if (!shapes.isFree(reshape))
      copyOperand(reshape.getInputMutable());
  });
  function.walk([&](func::ReturnOp op) {
    DenseSet<Value> returned;
    for (OpOperand &result : op->getOpOperands()) {
      auto type = dyn_cast<RankedTensorType>(result.get().getType());
      if (!type || !isScalarType(type.getElementType()))
        continue;
      Value buffer = shapes.getLayout(result.get()).buffer;
      auto volumeOf = [&](Value tensor) {
        return getVolume(shapes.getSizes(tensor), op.getContext());
      };
      if (isa<BlockArgument>(buffer) || !shapes.isDense(result.get()) ||
          (volumeOf(result.get()) == 0) != (volumeOf(buffer) == 0) ||
          !returned.insert(buffer).second)
        copyOperand(result);
    }
  });
  return success();
}

static LogicalResult scheduleFunction(func::FuncOp function,
                                      const Target &target, Matmul matmul) {
  ShapeAnalysis shapes(function);
  if (failed(insertCopies(function)) || failed(shapes.run()))
    return failure();
  WalkResult walk = function.walk([&](FusedOp op) -> WalkResult {
    Scheduler scheduler(Problem::get(op, shapes), op.getBody(), target);
    if (!op.getSchedule())
      op.setScheduleAttr(ScheduleAttr::get(
          op.getContext(), scheduler.rank(matmul).front().schedule));
    else if (Objection objection =
                 scheduler.check(op.getSchedule()->getValue()))
      return op.emitOpError() << "has an illegal schedule: " << *objection;
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

namespace {

struct SchedulePass : bmm::impl::SchedulePassBase<SchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    TargetAttr attr = getTargetAttr();
    if (!attr)
      return signalPassFailure();
    if (!parseMatmul(matmul)) {
      emitError(getOperation().getLoc())
          << kMatmulHint << ", not '" << matmul << "'";
      return signalPassFailure();
    }
    getOperation()->setAttr(BMMDialect::kTarget, attr);
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(scheduleFunction(function, Target::get(attr),
                                  *parseMatmul(matmul))))
        return signalPassFailure();
  }

  /// The module's own target, with its figures, unless the option differs.
  TargetAttr getTargetAttr() {
    ModuleOp module = getOperation();
    auto emit = [&] { return emitError(module.getLoc()); };
    auto own = module->getAttrOfType<TargetAttr>(BMMDialect::kTarget);
    if (own && (target.empty() || own.getName() == target))
      return own;
    if (target.empty()) {
      emit() << "no target; pass one, as in --bmm-schedule=target=sm_90a";
      return {};
    }
    return TargetAttr::getChecked(emit, &getContext(), StringRef(target),
                                  int64_t(0), int64_t(0), int64_t(0),
                                  int64_t(0));
  }
};

} // namespace
