//===- SharedValues.cpp - Values that may be read in two kernels ----------===//

#include "passes/fuse/SharedValues.h"

#include "dialect/Ops.h"

using namespace mlir;
using namespace mlir::bmm;

/// Has `op` compute in f32, and casts its result back.
static void roundResult(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value result = op->getResult(0);
  Type type = result.getType();
  for (OpOperand &operand : op->getOpOperands())
    if (operand.get().getType() == type)
      operand.set(arith::ExtFOp::create(b, b.getF32Type(), operand.get()));
  result.setType(b.getF32Type());
  b.setInsertionPointAfter(op);
  auto cast = arith::TruncFOp::create(b, type, result);
  result.replaceAllUsesExcept(cast, cast);
}

void bmm::keepRounding(Value scalar) {
  Operation *op = scalar.getDefiningOp();
  if (!op || !isHalf(scalar.getType()))
    return;
  if (isOptionalRounding(op))
    cast<arith::TruncFOp>(op).removeFastmathAttr();
  else if (!isa<arith::ConstantOp, CastOpInterface>(op))
    roundResult(op);
}

static bool mayBeCut(FusedOp op) {
  return op.getNumResults() > 1 && op.getNumSums() &&
         (op.getNumSums() > 1 || !op.getBody()->getOps<AcrossOp>().empty());
}

void bmm::roundSharedValues(Operation *root) {
  root->walk([](FusedOp fused) {
    if (!mayBeCut(fused))
      return;
    for (Operation &op :
         llvm::make_early_inc_range(fused.getBody()->without_terminator())) {
      if (!op.hasOneUse())
        keepRounding(op.getResult(0));
    }
  });
}
