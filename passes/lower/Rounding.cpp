//===- Rounding.cpp - Where the last bits of a value matter ---------------===//

#include "passes/lower/Rounding.h"

#include "dialect/Ops.h"
#include "dialect/ScalarRegion.h"

using namespace mlir;
using namespace mlir::bmm;

static bool isDiscontinuous(Operation *op) {
  return isa<arith::CmpFOp, arith::FPToSIOp, arith::FPToUIOp, math::FloorOp,
             math::CeilOp, math::RoundEvenOp>(op);
}

/// Whether `value` has a 16-bit type, but may be held with more bits.
static bool isUnrounded(Value value) {
  Operation *op = value.getDefiningOp();
  return op && isHalf(value.getType()) &&
         (isOptionalRounding(op) ||
          !isa<arith::ConstantOp, arith::TruncFOp, arith::ExtFOp,
               arith::SIToFPOp, arith::UIToFPOp>(op));
}

/// Whether the result is one of the operands, but for its sign and its type.
static bool picksOperand(Operation *op) {
  return isa_and_nonnull<arith::ExtFOp, arith::TruncFOp, arith::NegFOp,
                         math::AbsFOp, arith::SelectOp, arith::MaximumFOp,
                         arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(
      op);
}

/// A maximum or minimum must be one of the elements as their other readers see
/// them. That takes no rounding if it and they share one widened value.
static void roundCandidates(AcrossOp extreme, DenseSet<Value> &rounded) {
  bool narrows =
      llvm::any_of(extreme->getUsers(), llvm::IsaPred<arith::TruncFOp>);
  llvm::SetVector<Value> candidates;
  candidates.insert(extreme.getValue());
  for (size_t next = 0; next < candidates.size(); ++next) {
    Value value = candidates[next], source = skipCast<arith::ExtFOp>(value);
    if (!value.hasOneUse() && (narrows || source == value) &&
        isUnrounded(source))
      rounded.insert(source);
    if (picksOperand(value.getDefiningOp()))
      candidates.insert_range(value.getDefiningOp()->getOperands());
  }
}

DenseSet<Value> bmm::findRoundedValues(Block &body) {
  DenseSet<Value> rounded;
  for (Operation &op : body) {
    if (auto across = dyn_cast<AcrossOp>(op);
        across && across.getCombiner() != Combiner::Add)
      roundCandidates(across, rounded);
    if (isDiscontinuous(&op))
      for (Value operand : op.getOperands())
        if (Value source = skipCast<arith::ExtFOp>(operand);
            isUnrounded(source))
          rounded.insert(source);
  }
  return rounded;
}

DenseSet<Value> bmm::findNarrowValues(Block &body) {
  DenseSet<Value> narrow;
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    Value result = op.getResult(0);
    if (isHalf(result.getType()) ||
        (result.getType().isF32() &&
         llvm::all_of(op.getUsers(), [&](Operation *user) {
           return user->getNumResults() && !isDiscontinuous(user) &&
                  narrow.contains(user->getResult(0));
         })))
      narrow.insert(result);
  }
  return narrow;
}
