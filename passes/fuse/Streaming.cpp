//===- Streaming.cpp - Sums that need an earlier reduction ----------------===//

#include "passes/fuse/Streaming.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::arith;

Value Streamer::addArgument(Type type, bool isStreamed) {
  Value argument = body->addArgument(type, b.getLoc());
  if (isStreamed)
    varying.insert(argument);
  return argument;
}

Value Streamer::gather(Value table, Value row) {
  return make<LookupOp>(getElementTypeOrSelf(table), table,
                        make<ExtSIOp>(b.getI64Type(), row), /*wrap=*/false,
                        Value());
}

Value Streamer::settle(Operation *op) {
  SmallVector<Value> folded;
  SmallVector<Operation *> constants;
  if (succeeded(b.tryFold(op, folded, &constants)) && !folded.empty()) {
    op->erase();
    return constants.empty() ? folded[0] : settle(constants[0]);
  }
  for (Operation &earlier : *body)
    if (&earlier != op &&
        OperationEquivalence::isEquivalentTo(
            &earlier, op, OperationEquivalence::exactValueMatch, nullptr,
            OperationEquivalence::IgnoreLocations)) {
      op->erase();
      return earlier.getResult(0);
    }

  Value value = op->getResult(0);
  bool reduces =
      isa<AcrossOp>(op) ||
      (isa<DotOp>(op) && int64_t(cast<DotOp>(op).getLoop()) == streamed);
  for (Value operand : op->getOperands()) {
    if (varying.contains(operand) && !reduces)
      varying.insert(value);
    if (reduced.contains(operand) || reduces)
      reduced.insert(value);
  }
  return value;
}

Value Streamer::convert(Value value, Type type) {
  if (!value || value.getType() == type)
    return value;
  if (value.getType().isF64() || type.isF64())
    return refuse("it reduces in f64");
  return type.isF32() ? make<ExtFOp>(type, value) : make<TruncFOp>(type, value);
}

Value Streamer::apply(PointwiseOp op, ValueRange elements) {
  IRMapping mapping;
  mapping.map(op.getBody()->getArguments(), elements);
  for (Operation &scalar : op.getBody()->without_terminator())
    mapping.map(scalar.getResult(0), settle(b.clone(scalar, mapping)));
  return mapping.lookup(op.getBody()->getTerminator()->getOperand(0));
}

Value Streamer::multiply(int64_t loop, Value lhs, Value rhs, double scale,
                         Type type) {
  Value product = make<DotOp>(b.getF32Type(), loop, lhs, rhs);
  Value scaled =
      make<MulFOp>(product, make<ConstantOp>(b.getF32FloatAttr(float(scale))));
  if (type.isF32())
    return scaled;
  // No memory holds the product, so nothing need round it.
  auto rounding = TruncFOp::create(b, type, scaled);
  rounding.setFastmath(FastMathFlags::contract);
  return settle(rounding);
}

/// `value` before the casts that need not change it.
static Value skipExactCasts(Value value) {
  while (value.getDefiningOp<ExtFOp>() ||
         (value.getDefiningOp() && isOptionalRounding(value.getDefiningOp())))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

bool Streamer::isPower(Value term) const {
  auto exp = term.getDefiningOp<math::ExpOp>();
  auto below =
      exp ? skipExactCasts(exp.getOperand()).getDefiningOp<SubFOp>() : nullptr;
  if (!below || !peak)
    return false;
  Value score = peak.getDefiningOp()->getOperand(0),
        most = skipExactCasts(below.getRhs());
  // The maximum of 16-bit values is one of them.
  if (most.getType() == skipCast<ExtFOp>(score).getType())
    most = skipCast<TruncFOp>(most);
  return most == peak &&
         skipExactCasts(below.getLhs()) == skipExactCasts(score);
}

Value Streamer::factor(Value term, function_ref<Value(Value)> sum) {
  Type f32 = b.getF32Type();
  if (!reduced.contains(term) || isPower(term)) {
    bounded =
        reduced.contains(term) || skipCast<ExtFOp>(term).getType().isF16();
    if (Value wide = skipCast<TruncFOp>(skipCast<ExtFOp>(term));
        wide.getType().isF32())
      term = wide;
    Value own = reduced.contains(term) ? power : convert(term, f32);
    if (!own || (weight && weight != own) || (peak && own != power))
      return refuse("its sums have different terms");
    return sum(weight = own);
  }

  Operation *op = term.getDefiningOp();
  auto isOfRow = [&](unsigned operand) {
    return !varying.contains(op->getOperand(operand));
  };
  // The same op in f32, with the sum in place of one operand.
  auto moveBehind = [&](unsigned summed) -> Value {
    SmallVector<Value> operands;
    for (auto [index, operand] : llvm::enumerate(op->getOperands()))
      operands.push_back(index == summed ? factor(operand, sum)
                         : operand.getType().isInteger()
                             ? operand
                             : convert(operand, f32));
    if (!obstacle.empty())
      return {};
    return settle(
        b.create(op->getLoc(), op->getName().getIdentifier(), operands, f32));
  };
  if (isa<ExtFOp, TruncFOp>(op))
    return factor(op->getOperand(0), sum);
  if (isa<MulFOp, DivFOp>(op) && isOfRow(1))
    return moveBehind(0);
  if (isa<MulFOp>(op) && isOfRow(0))
    return moveBehind(1);
  if (isa<SelectOp>(op) && isOfRow(0))
    for (unsigned side : {1, 2})
      if (getFloatConstant(op->getOperand(3 - side)) == 0)
        return moveBehind(side);
  return refuse("a term does not factor into a part of its element and one of "
                "the reductions before");
}

/// The `x` of a `term` that is 1 where `x` is minus infinity, and else 0.
static Value matchIsLowest(Value term) {
  auto cast = term.getDefiningOp<UIToFPOp>();
  auto compare = cast ? cast.getIn().getDefiningOp<CmpFOp>() : nullptr;
  if (!compare || compare.getPredicate() != CmpFPredicate::OEQ ||
      getFloatConstant(compare.getRhs()) != -INFINITY)
    return {};
  return skipCast<ExtFOp>(compare.getLhs());
}

Value Streamer::reduce(Combiner combiner, Value term, Type type) {
  // All of a row is minus infinity just where its maximum is.
  if (Value x = matchIsLowest(term); x && combiner == Combiner::Min) {
    if (!reduce(Combiner::Max, x, b.getF32Type()))
      return {};
    Value lowest = make<ConstantOp>(b.getF32FloatAttr(-INFINITY));
    return make<UIToFPOp>(type, make<CmpFOp>(CmpFPredicate::OEQ, peak, lowest));
  }
  if (!isArithmeticFloat(type) || combiner == Combiner::Min)
    return refuse("only a maximum and sums of floats can be streamed");
  auto across = [&](Value value) {
    return make<AcrossOp>(combiner, ArrayRef(streamed), value);
  };
  if (combiner == Combiner::Add)
    return convert(factor(term, across), type);

  Value score = convert(term, b.getF32Type());
  Value most = score ? across(score) : Value();
  if (!most || reduced.contains(term) || (peak && peak != most))
    return refuse("only the maximum of one score can be streamed");
  peak = most;
  power = make<math::ExpOp>(make<SubFOp>(score, peak));
  return convert(peak, type);
}

Value Streamer::weigh(Value weights, Value values, Type type) {
  auto multiply = [&](Value own) -> Value {
    if (reduced.contains(weights) && values.getType().isF16() && !bounded)
      return refuse("a weight might overflow f16 before its row is scaled");
    return make<DotOp>(b.getF32Type(), streamed, convert(own, values.getType()),
                       values);
  };
  return convert(factor(weights, multiply), type);
}

std::unique_ptr<Block>
Streamer::finish(ValueRange results, function_ref<int64_t(int64_t)> getNumber) {
  YieldOp::create(b, results);
  eraseUnusedOps(*body);
  std::optional<Chain> chain = Chain::match(*body);
  if (!chain || !chain->readsProduct(chain->score)) {
    refuse("its sums have different terms");
    return nullptr;
  }
  for (DotOp dot : body->getOps<DotOp>())
    dot.setLoop(getNumber(int64_t(dot.getLoop())));
  for (AcrossOp across : body->getOps<AcrossOp>())
    across.setLoops({getNumber(across.getLoops()[0])});
  return std::move(body);
}
