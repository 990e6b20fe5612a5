//===- Evaluator.cpp - Running a scalar region on vectors -----------------===//

#include "passes/lower/Evaluator.h"

#include "mlir/IR/Matchers.h"
#include "passes/lower/Memory.h"
#include "passes/lower/Rounding.h"
#include "passes/lower/Transcendentals.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

Evaluator::Evaluator(Kernel &kernel, Block &body, ArrayRef<Val> arguments,
                     int64_t width)
    : kernel(kernel), body(body), arguments(arguments),
      rounded(findRoundedValues(body)), width(width) {
  if (kernel.target.isGpu() && !kernel.op.getExactRounding())
    narrow = findNarrowValues(body);
}

Type Evaluator::getHeldType(Type type) const {
  return isHalf(type) || isFp8(type) ? kernel.e.getF32Type() : type;
}

Val Evaluator::round(Val value, Type type) const {
  if (!isHalf(type))
    return value;
  return convertFloat(kernel.target, value, type).to(getHeldType(type));
}

Val Evaluator::get(Value value) {
  if (Val known = values.lookup(value))
    return known;
  Type type = value.getType();
  Val result;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    result = arguments[argument.getArgNumber()];
    result =
        isFp8(type) ? widenFp8(result, type) : result.to(getHeldType(type));
  } else {
    result = evaluate(value.getDefiningOp());
    if (kernel.op.getExactRounding() || rounded.contains(value))
      result = round(result, type);
  }
  return values[value] = result;
}

Val Evaluator::getYielded(unsigned index) {
  Value value = body.getTerminator()->getOperand(index);
  if (auto argument = dyn_cast<BlockArgument>(value))
    return arguments[argument.getArgNumber()];
  if (!isHalf(value.getType()))
    return get(value);
  // A final cast need not be undone and done again.
  return convertFloat(kernel.target, get(skipCast<arith::TruncFOp>(value)),
                      value.getType());
}

Val Evaluator::evaluate(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return evaluateConstant(constant);
  if (isa<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp, arith::UIToFPOp>(op))
    return evaluateConversion(op);
  if (narrow.contains(op->getResult(0)))
    if (Val value = evaluateFast(op))
      return value;
  return evaluatePrecise(op);
}

Val Evaluator::evaluateConstant(arith::ConstantOp op) {
  Attribute value = op.getValue();
  Type type = getHeldType(op.getType());
  if (isHalf(op.getType()))
    value = FloatAttr::get(type, cast<FloatAttr>(value).getValueAsDouble());
  return kernel.e.constant(
      DenseElementsAttr::get(VectorType::get(width, type), value));
}

Val Evaluator::evaluateConversion(Operation *op) {
  Type type = op->getResult(0).getType();
  if (isa<arith::SIToFPOp>(op) && op->getOperand(0).getType().isInteger(8))
    return widenInt8(kernel.target, operand(op, 0)).to(getHeldType(type));
  Val value = isa<arith::ExtFOp, arith::TruncFOp>(op)
                  ? operand(op, 0).to(getHeldType(type))
                  : cloneOnVectors(op);
  // Every 8-bit value is one of f16 and of bf16.
  Value source =
      skipCast<arith::SIToFPOp>(skipCast<arith::ExtFOp>(op->getOperand(0)));
  return isOptionalRounding(op) || source.getType().getIntOrFloatBitWidth() <= 8
             ? value
             : round(value, type);
}

/// The op `f` in `1 + f(x)`, if that is all that `f(x)` is used for.
static Operation *matchOnePlus(Operation *op) {
  if (!isa<arith::AddFOp>(op))
    return nullptr;
  for (unsigned side : {0, 1})
    if (matchPattern(op->getOperand(side), m_OneFloat()) &&
        op->getOperand(1 - side).hasOneUse())
      return op->getOperand(1 - side).getDefiningOp();
  return nullptr;
}

/// Whether the value is bf16, or is cast to it at once.
static bool endsAsBF16(Operation *op) {
  return op->getResult(0).getType().isBF16() ||
         llvm::all_of(op->getUsers(), [](Operation *user) {
           return isa<arith::TruncFOp>(user) &&
                  user->getResult(0).getType().isBF16();
         });
}

Val Evaluator::evaluateFast(Operation *op) {
  Operation *inner = matchOnePlus(op);
  if (isa_and_nonnull<math::ErfOp>(inner))
    return fast::onePlusErf(operand(inner, 0));
  if (isa_and_nonnull<math::TanhOp>(inner))
    return fast::onePlusTanh(operand(inner, 0));
  Val x = operand(op, 0);
  return TypeSwitch<Operation *, Val>(op)
      .Case([&](math::ExpOp) { return fast::exp(x); })
      .Case([&](math::SqrtOp) { return fast::sqrt(x); })
      .Case([&](math::RsqrtOp) { return fast::rsqrt(x); })
      .Case([&](arith::DivFOp) { return fast::divide(x, operand(op, 1)); })
      .Case([&](math::TanhOp) {
        return endsAsBF16(op) && kernel.target.capability >= 75
                   ? fast::roughTanh(x)
                   : fast::tanh(x);
      })
      .Default(Val());
}

Val Evaluator::evaluatePrecise(Operation *op) {
  Val x = operand(op, 0);
  return TypeSwitch<Operation *, Val>(op)
      .Case([&](math::ExpOp) { return precise::exp(x); })
      .Case([&](math::LogOp) { return precise::log(x); })
      .Case([&](math::TanhOp) { return precise::tanh(x); })
      .Case([&](math::ErfOp) { return precise::erf(x); })
      .Case([&](math::PowFOp) { return precise::pow(x, operand(op, 1)); })
      .Case([&](math::RsqrtOp) {
        return x.like(1) / kernel.e.emit<math::SqrtOp>(x);
      })
      .Default([&](Operation *) { return cloneOnVectors(op); });
}

Val Evaluator::cloneOnVectors(Operation *op) {
  SmallVector<Value> operands;
  for (Value source : op->getOperands())
    operands.push_back(get(source));
  Operation *clone = kernel.e.clone(*op);
  clone->setOperands(operands);
  clone->getResult(0).setType(
      VectorType::get(width, getHeldType(op->getResult(0).getType())));
  return {kernel.e, clone->getResult(0)};
}
