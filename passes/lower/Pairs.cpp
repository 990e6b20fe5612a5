//===- Pairs.cpp - Decoding weights with few instructions -----------------===//

#include "passes/lower/Pairs.h"

#include "mlir/IR/Matchers.h"
#include "passes/lower/Memory.h"

#include <deque>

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

  Val run(Value value) {
    for (int64_t lane = 0; lane < width; ++lane)
      lanes.push_back(evaluator.getLane(lane));
    return get(value);
  }

  /// Whether `fits` has come to an integer or a lookup.
  bool decodes = false;

private:
  Val get(Value value) { return unbias(getBiased(value)); }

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
      return {op ? concat(llvm::map_to_vector(
                       lanes,
                       [&](Evaluator &lane) { return lane.getLoaded(value); }))
                 : evaluator.getLoaded(value)};
    if (std::optional<double> number = getFloatConstant(value))
      return {splat(e.constant(e.getFloatAttr(type, *number)), width)};
    if (isa<arith::ExtFOp, arith::TruncFOp>(op))
      return getBiased(op->getOperand(0));
    if (std::optional<Span> span = findSpan(op))
      return span->most - span->least < unit &&
                     holds(double(unit - span->least))
                 ? convert(op->getOperand(0), *span)
                 : Biased{convertFloat(routine.target, evaluator.get(value),
                                       type)};
    if (isa<arith::SelectOp>(op))
      return {select(evaluator.get(op->getOperand(0)), get(op->getOperand(1)),
                     get(op->getOperand(2)))};
    if (isa<arith::MulFOp>(op))
      return {get(op->getOperand(0)) * get(op->getOperand(1))};

    std::optional<double> number = getFloatConstant(op->getOperand(1));
    return add(getBiased(op->getOperand(0)), isa<arith::AddFOp>(op) ? 1 : -1,
               getBiased(op->getOperand(1)),
               getWhole(value) ? number : std::nullopt);
  }

  Val unbias(Biased biased) {
    return biased.excess ? biased.floats - double(biased.excess)
                         : biased.floats;
  }

  /// `whole` is the rhs, if that is a constant and the result a whole number.
  Biased add(Biased lhs, int64_t sign, Biased rhs,
             std::optional<double> whole) {
    if (whole && holds(double(lhs.excess) - double(sign) * *whole))
      return {lhs.floats, lhs.excess - sign * int64_t(*whole)};
    // Of two codes, the biases cancel.
    if (sign < 0 && lhs.excess == rhs.excess)
      return {lhs.floats - rhs.floats};
    return {sign > 0 ? unbias(lhs) + unbias(rhs) : unbias(lhs) - unbias(rhs)};
  }

  /// The span of `integer`, if the last places of `unit` can hold it.
  std::optional<Span> getShortSpan(Value integer) const {
    std::optional<Span> span = getSpan(integer, /*isSigned=*/true);
    return span && span->isWithin(unit / 2 - 1) ? span : std::nullopt;
  }

  /// `integer` before the casts that leave it the number that it is.
  Value skipCasts(Value integer) const {
    Operation *op = integer.getDefiningOp();
    if (!isa_and_nonnull<arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp>(op) ||
        integer.getType().isInteger(1))
      return integer;
    std::optional<Span> span = getShortSpan(op->getOperand(0));
    return span && span->least >= 0 ? skipCasts(op->getOperand(0)) : integer;
  }

  /// A zero point seldom changes, and so is converted apart from the codes.
  Biased convert(Value integer, Span span) {
    if (span.least >= 0)
      integer = skipCasts(integer);
    Operation *op = integer.getDefiningOp();
    if (isa_and_nonnull<arith::AddIOp, arith::SubIOp>(op) &&
        integer.getType().getIntOrFloatBitWidth() >= 16)
      if (std::optional<Span> a = getShortSpan(op->getOperand(0)),
          b = getShortSpan(op->getOperand(1));
          a && b)
        return add(convert(op->getOperand(0), *a),
                   isa<arith::AddIOp>(op) ? 1 : -1,
                   convert(op->getOperand(1), *b),
                   b->least == b->most ? std::optional(double(b->least))
                                       : std::nullopt);

    // One instruction can mask both halves, and set the bits of `unit`.
    bool masks = span.least == 0 && llvm::isMask_64(span.most);
    Vals codes, pairs;
    for (Evaluator &lane : lanes)
      codes.push_back(extend(masks ? getLowBits(lane, integer, span.most)
                                   : lane.get(integer),
                             span)[0]);
    int64_t magic = ((type.isF16() ? 0x6400 : 0x4300) - span.least) * 0x10001;
    for (int64_t i = 0; i < width; i += 2)
      pairs.push_back(
          masks ? setBits(join(codes[i], codes[i + 1], integer.getType()),
                          span.most * 0x10001, magic)
                : codes[i] + magic + codes[i + 1] * 0x10000);
    return {
        e.emit<LLVM::BitcastOp>(VectorType::get(width, type), concat(pairs)),
        unit - span.least};
  }

  /// A number that has the bits of `integer` where `mask` has any.
  static Val getLowBits(Evaluator &lane, Value integer, int64_t mask) {
    if (auto choice = integer.getDefiningOp<arith::SelectOp>())
      return select(lane.get(choice.getCondition()),
                    getLowBits(lane, choice.getTrueValue(), mask),
                    getLowBits(lane, choice.getFalseValue(), mask));
    APInt kept;
    auto masked = integer.getDefiningOp<arith::AndIOp>();
    return lane.get(
        masked && matchPattern(masked.getRhs(), m_ConstantInt(&kept)) &&
                (kept.getZExtValue() & mask) == uint64_t(mask)
            ? masked.getLhs()
            : integer);
  }

  /// The low halves of two words, which were extended from `source`. Shifts and
  /// masks keep the integer pipe busy, so a multiplication does it if it can.
  Val join(Val low, Val high, Type source) {
    if (source.getIntOrFloatBitWidth() > 16)
      return e.callIntrinsic("llvm.nvvm.prmt", e.getI32Type(),
                             {low, high, e.i32(0x5410)});
    return assemble("mad.lo.u32 $0, $1, $2, $3;", {high, e.i32(0x10000), low});
  }

  /// `word` with only the bits of `kept`, and all of `set`.
  Val setBits(Val word, int64_t kept, int64_t set) {
    return assemble("lop3.b32 $0, $1, $2, $3, 0xea;",
                    {word, e.i32(kept), e.i32(set)});
  }

  Val assemble(StringRef text, ArrayRef<Val> three) {
    Val result = e.assemble(text, "=r,r,r,r", three, e.getI32Type());
    result.getDefiningOp<LLVM::InlineAsmOp>().setHasSideEffects(false);
    return result;
  }

  Evaluator &evaluator;
  /// LLVM would pack vectors of small integers, only to take them apart again.
  std::deque<Evaluator> lanes;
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
  return pairs.fits(value, /*rounded=*/true) && pairs.decodes ? pairs.run(value)
                                                              : Val();
}
