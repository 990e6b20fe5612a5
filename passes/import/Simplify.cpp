//===- Simplify.cpp - From what producers emit to what we import ----------===//

#include "passes/import/Structured.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;

/// A power with a constant exponent is a few multiplications.
static void expandPower(math::FPowIOp op) {
  APInt exponent;
  if (!matchPattern(op.getRhs(), m_ConstantInt(&exponent)) ||
      exponent.abs().ugt(64) || !isa<FloatType>(op.getType()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value one = arith::ConstantOp::create(b, b.getFloatAttr(op.getType(), 1));
  Value power = one, square = op.getLhs();
  for (uint64_t bits = exponent.abs().getZExtValue(); bits; bits >>= 1) {
    if (bits & 1)
      power = power == one ? square : arith::MulFOp::create(b, power, square);
    square = arith::MulFOp::create(b, square, square);
  }
  op.replaceAllUsesWith(
      exponent.isNegative() ? arith::DivFOp::create(b, one, power) : power);
  op.erase();
}

/// A reduction of its own for one result of `op`; null if that reads another.
static linalg::GenericOp isolate(linalg::GenericOp op, unsigned result) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  unsigned inputs = op.getNumDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps[inputs] = maps[inputs + result];
  maps.truncate(inputs + 1);
  auto alone = linalg::GenericOp::create(
      b, op.getResult(result).getType(), op.getInputs(),
      op.getOutputs()[result], maps, op.getIteratorTypesArray());
  IRMapping mapping;
  op.getRegion().cloneInto(&alone.getRegion(), mapping);
  Block &body = *alone.getBody();
  Operation *yield = body.getTerminator();
  yield->setOperands(yield->getOperand(result));
  eraseUnusedOps(body);

  auto isOther = [&, own = body.getArgument(inputs + result)](BlockArgument x) {
    return x.getArgNumber() >= inputs && x != own;
  };
  if (llvm::any_of(body.getArguments(), [&](BlockArgument x) {
        return isOther(x) && !x.use_empty();
      })) {
    alone.erase();
    return {};
  }
  body.eraseArguments(isOther);
  return alone;
}

/// An argmax that nobody uses, as beside torch-mlir's maximum, so goes away.
static void separateResults(linalg::GenericOp op) {
  for (OpResult result : op.getResults())
    if (!result.use_empty())
      if (linalg::GenericOp alone = isolate(op, result.getResultNumber()))
        result.replaceAllUsesWith(alone.getResult(0));
  if (op->use_empty())
    op.erase();
}

void importing::simplify(Operation *root) {
  root->walk([](linalg::LinalgOp op) {
    if (!op.hasPureTensorSemantics())
      return;
    op->walk(expandPower);
    eraseUnusedOps(*op.getBlock());
    auto generic = dyn_cast<linalg::GenericOp>(*op);
    if (generic && op.getNumReductionLoops() && op->getNumResults() > 1)
      separateResults(generic);
  });
}
