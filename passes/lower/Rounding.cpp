//===- Rounding.cpp - Where the last bits of a value matter ---------------===//

#include "passes/lower/Rounding.h"

#include "dialect/Ops.h"
#include "dialect/ScalarRegion.h"

using namespace mlir;
using namespace mlir::bmm;

static bool isDiscontinuous(Operation *op) {
  return isa<arith::CmpFOp, arith::FPToSIOp, arith::FPToUIOp, math::FloorOp,
             math::CeilOp, math::RoundEvenOp>(op) ||
         (isa<arith::TruncFOp>(op) && isFp8(op->getResult(0).getType()));
}

/// Whether the result of `op` has a 16-bit type, but may be held with more
/// bits.
static bool isUnrounded(Operation *op) {
  return isHalf(op->getResult(0).getType()) &&
         (isOptionalRounding(op) ||
          !isa<arith::ConstantOp, arith::TruncFOp, arith::SIToFPOp,
               arith::UIToFPOp, LookupOp>(op));
}

/// Whether the result is one of the operands, but for its sign and its type.
/// Rounding it is then the same as rounding them.
static bool picksOperand(Operation *op) {
  if (auto across = dyn_cast<AcrossOp>(op))
    return across.getCombiner() != Combiner::Add;
  if (auto within = dyn_cast<WithinOp>(op))
    return within.getCombiner() != Combiner::Add;
  return isa<arith::ExtFOp, arith::TruncFOp, arith::NegFOp, math::AbsFOp,
             arith::SelectOp, arith::MaximumFOp, arith::MinimumFOp,
             arith::MaxNumFOp, arith::MinNumFOp>(op);
}

namespace {
/// What the readers of a value do about its last bits.
struct Readers {
  /// One of them rounds it, or makes a decision that turns on those bits.
  bool anyRounds = false;
  /// The 16-bit type that all of them round it to by themselves, if any.
  Type allRoundTo;
};
} // namespace

DenseSet<Value> bmm::findRoundedValues(Block &body) {
  DenseSet<Value> rounded;
  DenseMap<Value, Readers> readersOf;
  for (Operation &op : llvm::reverse(body)) {
    // What this op, and those after it, do with its operands.
    Readers own{isDiscontinuous(&op), {}};
    if (op.getNumResults()) {
      Value result = op.getResult(0);
      Type type = result.getType();
      Readers later = readersOf.lookup(result);
      if (isUnrounded(&op) && later.anyRounds && later.allRoundTo != type)
        rounded.insert(result);
      if (isHalf(type) && (later.anyRounds || !isUnrounded(&op)))
        later = {true, type};
      if (picksOperand(&op) && !isDiscontinuous(&op))
        own = later;
    }
    for (Value operand : op.getOperands()) {
      if (op.hasTrait<OpTrait::IsTerminator>() || isa<LookupOp, UpdateOp>(op))
        own = isHalf(operand.getType()) ? Readers{true, operand.getType()}
                                        : Readers();
      Readers &all = readersOf.try_emplace(operand, own).first->second;
      all.anyRounds |= own.anyRounds;
      if (all.allRoundTo != own.allRoundTo)
        all.allRoundTo = {};
    }
  }
  return rounded;
}

/// Whether `op` finishes the mean of a row. That is done once for many
/// elements, and all but its last bits may cancel when they subtract it.
static bool isMean(Operation *op) {
  return isa<arith::DivFOp>(op) &&
         op->getOperand(0).getDefiningOp<AcrossOp>() &&
         isa_and_nonnull<arith::ConstantOp, arith::SIToFPOp>(
             op->getOperand(1).getDefiningOp());
}

DenseSet<Value> bmm::findNarrowValues(Block &body, bool rough) {
  DenseSet<Value> narrow;
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    Value result = op.getResult(0);
    if (isHalf(result.getType()) ||
        (result.getType().isF32() && !isMean(&op) &&
         llvm::all_of(op.getUsers(), [&](Operation *user) {
           return user->getNumResults()
                      ? !isDiscontinuous(user) &&
                            narrow.contains(user->getResult(0))
                      : rough;
         })))
      narrow.insert(result);
  }
  return narrow;
}

Val bmm::roundToOdd(Val wide) {
  Emitter &e = wide.emitter();
  Val nearest = wide.to(e.getF32Type()), back = nearest.to(e.getF64Type());
  Val bits = nearest.bitcast(e.getI32Type());
  Val truncated = select(
      e.emit<math::AbsFOp>(back) > e.emit<math::AbsFOp>(wide), bits - 1, bits);
  return select(equal(back, wide), bits, truncated | 1).bitcast(e.getF32Type());
}

Val bmm::roundToOdd(Val integer, bool isSigned) {
  Emitter &e = integer.emitter();
  Type type = VectorType::get(integer.getWidth(), e.getF64Type());
  auto convert = [&](Val value) {
    return isSigned ? e.emit<arith::SIToFPOp>(type, value)
                    : e.emit<arith::UIToFPOp>(type, value);
  };
  Val wide = convert(integer);
  if (integer.getElementType().isInteger(32))
    return roundToOdd(wide);
  // Bit 11 stands in for those below it, which an f64 may have no room for.
  Val sticky = (integer | ((integer & 0x7ff) + 0x7ff)) & ~0x7ff;
  return roundToOdd(
      select(e.emit<math::AbsFOp>(wide) < 0x1p53, wide, convert(sticky)));
}
