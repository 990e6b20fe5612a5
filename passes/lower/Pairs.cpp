//===- Pairs.cpp - Decoding weights with few instructions -----------------===//

#include "passes/lower/Pairs.h"

#include "mlir/IR/Matchers.h"
#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

static std::optional<Span> getSpan(Value integer, bool isSigned) {
  ConstantIntRanges range = getRange(integer);
  if (isSigned ? range.smin().getSignificantBits() > 32 ||
                     range.smax().getSignificantBits() > 32
               : range.umax().getActiveBits() > 31)
    return std::nullopt;
  return isSigned
             ? Span{range.smin().getSExtValue(), range.smax().getSExtValue()}
             : Span{int64_t(range.umin().getZExtValue()),
                    int64_t(range.umax().getZExtValue())};
}

std::optional<Span> bmm::findSpan(Operation *op) {
  if (!isa_and_nonnull<arith::SIToFPOp, arith::UIToFPOp>(op))
    return std::nullopt;
  return getSpan(op->getOperand(0), isa<arith::SIToFPOp>(op));
}

/// `integers` as i32.
static Val extend(Val integers, Span span) {
  Emitter &e = integers.emitter();
  if (span.least < 0 || integers.getElementType().getIntOrFloatBitWidth() >= 32)
    return integers.to(e.getI32Type());
  return e.emit<arith::ExtUIOp>(
      VectorType::get(integers.getWidth(), e.getI32Type()), integers);
}

Val bmm::widenSmall(const Target &target, Val integers, Span span) {
  Type f32 = integers.emitter().getF32Type();
  integers = extend(integers, span);
  if (!target.isGpu())
    return integers.to(f32);
  return (integers + (0x4b000000 - span.least)).bitcast(f32) -
         (0x1p23 - double(span.least));
}

namespace {
class PairEvaluator {
public:
  PairEvaluator(Evaluator &evaluator, const Routine &routine, Type type,
                int64_t width)
      : evaluator(evaluator), routine(routine), e(routine.e), type(type),
        width(width), unit(type.isF16() ? 1024 : 128) {}

  /// Whether `value` is a number of the type, and can be had as one, if it is
  /// `rounded` to that type or else as it is.
  bool fits(Value value, bool rounded) {
    Operation *op = value.getDefiningOp();
    rounded |= value.getType() == type;
    if (!op || isa<LookupOp>(op)) {
      decodes |= op != nullptr;
      return value.getType() == type;
    }
    if (std::optional<double> number = getFloatConstant(value))
      return holds(*number);
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      return (value.getType() == type || value.getType().isF32()) &&
             fits(op->getOperand(0), rounded);
    if (findSpan(op))
      return decodes = true, getWhole(value).has_value();
    if (isa<arith::SelectOp>(op))
      return fits(op->getOperand(1), rounded) &&
             fits(op->getOperand(2), rounded);
    return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp>(op) &&
           (value.getType() == type || value.getType().isF32()) &&
           (rounded || getWhole(value)) && fits(op->getOperand(0), false) &&
           fits(op->getOperand(1), false);
  }

  Val get(Value value) {
    auto [bits, excess] = getBiased(value);
    return excess ? bits - double(excess) : bits;
  }

  /// Whether `fits` has come to an integer or a lookup.
  bool decodes = false;

private:
  /// Floats that are too large by a whole number.
  struct Biased {
    Val floats;
    int64_t excess = 0;
  };

  bool holds(double number) const {
    APFloat held(number);
    bool lost = false;
    held.convert(cast<FloatType>(type).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &lost);
    return !lost;
  }

  /// The span of a float that is a whole number, if the type holds all of it.
  std::optional<Span> getWhole(Value value) const {
    Operation *op = value.getDefiningOp();
    std::optional<Span> span = findSpan(op);
    if (std::optional<double> number = getFloatConstant(value);
        number && std::abs(*number) <= 2 * double(unit) &&
        *number == std::trunc(*number))
      span = {int64_t(*number), int64_t(*number)};
    if (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(op))
      span = getWhole(op->getOperand(0));
    if (isa_and_nonnull<arith::AddFOp, arith::SubFOp>(op))
      if (std::optional<Span> a = getWhole(op->getOperand(0)),
          b = a ? getWhole(op->getOperand(1)) : a;
          b)
        span = isa<arith::AddFOp>(op)
                   ? Span{a->least + b->least, a->most + b->most}
                   : Span{a->least - b->most, a->most - b->least};
    // Whatever floats lie on the way hold at least the integers of bf16.
    int64_t bound = value.getType().isBF16() ? 256 : 2 * unit;
    return span && span->isWithin(std::min(bound, 2 * unit)) ? span
                                                             : std::nullopt;
  }

  Biased getBiased(Value value) {
    if (auto known = values.find(value); known != values.end())
      return known->second;
    Biased result = compute(value);
    return values[value] = result;
  }

  Biased compute(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || isa<LookupOp>(op))
      return {evaluator.getLoaded(value)};
    if (std::optional<double> number = getFloatConstant(value))
      return {splat(e.constant(e.getFloatAttr(type, *number)), width)};
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      return getBiased(op->getOperand(0));
    if (std::optional<Span> span = findSpan(op))
      return convert(value, op->getOperand(0), *span);
    if (isa<arith::SelectOp>(op))
      return {select(evaluator.get(op->getOperand(0)), get(op->getOperand(1)),
                     get(op->getOperand(2)))};
    if (isa<arith::MulFOp>(op))
      return {get(op->getOperand(0)) * get(op->getOperand(1))};

    int64_t sign = isa<arith::AddFOp>(op) ? 1 : -1;
    Biased lhs = getBiased(op->getOperand(0));
    if (std::optional<double> number = getFloatConstant(op->getOperand(1));
        number && lhs.excess && getWhole(value) &&
        holds(double(lhs.excess) - double(sign) * *number))
      return {lhs.floats, lhs.excess - sign * int64_t(*number)};
    // Of two codes, the biases cancel.
    if (Biased rhs = getBiased(op->getOperand(1));
        sign < 0 && lhs.excess == rhs.excess)
      return {lhs.floats - rhs.floats};
    Val a = get(op->getOperand(0)), b = get(op->getOperand(1));
    return {sign > 0 ? a + b : a - b};
  }

  Biased convert(Value converted, Value integer, Span span) {
    if (span.most - span.least >= unit || !holds(double(unit - span.least)))
      return {convertFloat(routine.target, evaluator.get(converted), type)};
    int64_t magic = (type.isF16() ? 0x6400 : 0x4300) - span.least;
    // One instruction can mask both halves, and set the magic bits.
    Value unmasked = integer;
    while (isa_and_nonnull<arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp>(
               unmasked.getDefiningOp()) &&
           unmasked.getDefiningOp()
                   ->getOperand(0)
                   .getType()
                   .getIntOrFloatBitWidth() >= 16 &&
           unmasked.getType().getIntOrFloatBitWidth() >= 16)
      unmasked = unmasked.getDefiningOp()->getOperand(0);
    APInt bits;
    auto mask = unmasked.getDefiningOp<arith::AndIOp>();
    bool masks = mask && span.least == 0 && llvm::isMask_64(span.most) &&
                 matchPattern(mask.getRhs(), m_ConstantInt(&bits)) &&
                 bits.getLimitedValue() == uint64_t(span.most);
    Val codes = extend(evaluator.get(masks ? mask.getLhs() : integer), span);
    Vals pairs;
    for (int64_t i = 0; i < width; i += 2)
      pairs.push_back(
          masks ? (e.callIntrinsic("llvm.nvvm.prmt", e.getI32Type(),
                                   {codes[i], codes[i + 1], e.i32(0x5410)}) &
                   span.most * 0x10001) |
                      magic * 0x10001
                : codes[i] + magic * 0x10001 + codes[i + 1] * 0x10000);
    return {
        e.emit<LLVM::BitcastOp>(VectorType::get(width, type), concat(pairs)),
        unit - span.least};
  }

  Evaluator &evaluator;
  const Routine &routine;
  Emitter &e;
  Type type;
  /// `unit` is the power of two whose last place is 1.
  int64_t width, unit;
  DenseMap<Value, Biased> values;
};
} // namespace

Val bmm::evaluateInPairs(Evaluator &evaluator, const Routine &routine,
                         Value value, int64_t width) {
  if (!isHalf(value.getType()))
    return {};
  PairEvaluator pairs(evaluator, routine, value.getType(), width);
  return pairs.fits(value, /*rounded=*/true) && pairs.decodes ? pairs.get(value)
                                                              : Val();
}
