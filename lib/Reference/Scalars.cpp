//===- Scalars.cpp - What the ops of a scalar region mean -----------------===//

#include "lib/Reference/Scalars.h"

#include "lib/Reference/Tables.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;
using namespace mlir::arith;

template <typename Callable>
static ScalarFunction onReals(Callable f) {
  return [f](Scalar a, Scalar b, Scalar) {
    if constexpr (std::is_invocable_v<Callable, double>)
      return Scalar{.real = f(a.real)};
    else
      return Scalar{.real = f(a.real, b.real)};
  };
}

template <typename Callable>
static ScalarFunction onBits(Callable f) {
  return [f](Scalar a, Scalar b, Scalar) {
    return Scalar{.integer =
                      int64_t(f(uint64_t(a.integer), uint64_t(b.integer)))};
  };
}

template <typename Callable>
static ScalarFunction onUnsigned(Operation *op, Callable f) {
  auto mask = llvm::maskTrailingOnes<uint64_t>(
      op->getResult(0).getType().getIntOrFloatBitWidth());
  return onBits([=](uint64_t a, uint64_t b) { return f(a & mask, b & mask); });
}

static ScalarFunction onFloats(APFloat (*f)(const APFloat &, const APFloat &)) {
  return onReals([f](double a, double b) {
    return f(APFloat(a), APFloat(b)).convertToDouble();
  });
}

static ScalarFunction getConversion(Operation *op) {
  Type from = op->getOperand(0).getType();
  auto mask = llvm::maskTrailingOnes<uint64_t>(from.getIntOrFloatBitWidth());
  return [op, mask](Scalar a, Scalar, Scalar) -> Scalar {
    if (isa<BitcastOp>(op)) {
      Tensor bits(op->getOperand(0).getType(), {});
      bits.data[0] = a;
      return Tensor::unpack(op->getResult(0).getType(), {}, bits.pack())
          .data[0];
    }
    if (isa<SIToFPOp, UIToFPOp>(op)) {
      bool isSigned = isa<SIToFPOp>(op);
      APFloat real(
          cast<FloatType>(op->getResult(0).getType()).getFloatSemantics());
      real.convertFromAPInt(APInt(64, isSigned ? a.integer : a.integer & mask),
                            isSigned, APFloat::rmNearestTiesToEven);
      return {.real = real.convertToDouble()};
    }
    if (isa<ExtUIOp>(op))
      return {.integer = int64_t(a.integer & mask)};
    if (!isa<FPToSIOp, FPToUIOp>(op))
      return a;
    // The result for a value that is out of range is unspecified.
    APSInt integer(64, isa<FPToUIOp>(op));
    bool exact = false;
    APFloat(a.real).convertToInteger(integer, APFloat::rmTowardZero, &exact);
    return {.integer = int64_t(integer.getZExtValue())};
  };
}

Scalar reference::toScalar(Attribute number) {
  if (auto real = dyn_cast<FloatAttr>(number))
    return {.real = real.getValueAsDouble()};
  return {.integer = cast<IntegerAttr>(number).getValue().getSExtValue()};
}

ScalarFunction reference::getScalarFunction(Operation *op) {
  auto give = [](ScalarFunction f) { return [f](auto) { return f; }; };
  return TypeSwitch<Operation *, ScalarFunction>(op)
      .Case<AddFOp>(give(onReals(std::plus())))
      .Case<SubFOp>(give(onReals(std::minus())))
      .Case<MulFOp>(give(onReals(std::multiplies())))
      .Case<DivFOp>(give(onReals(std::divides())))
      .Case<NegFOp>(give(onReals(std::negate())))
      .Case<MaximumFOp>(give(onFloats(llvm::maximum)))
      .Case<MinimumFOp>(give(onFloats(llvm::minimum)))
      .Case<MaxNumFOp>(give(onFloats(llvm::maxnum)))
      .Case<MinNumFOp>(give(onFloats(llvm::minnum)))
      .Case<math::AbsFOp>(give(onReals([](double x) { return std::abs(x); })))
      .Case<math::FloorOp>(
          give(onReals([](double x) { return std::floor(x); })))
      .Case<math::CeilOp>(give(onReals([](double x) { return std::ceil(x); })))
      .Case<math::RoundEvenOp>(
          give(onReals([](double x) { return std::rint(x); })))
      .Case<math::SqrtOp>(give(onReals([](double x) { return std::sqrt(x); })))
      .Case<math::RsqrtOp>(
          give(onReals([](double x) { return 1 / std::sqrt(x); })))
      .Case<math::ExpOp>(give(onReals([](double x) { return std::exp(x); })))
      .Case<math::Exp2Op>(give(onReals([](double x) { return std::exp2(x); })))
      .Case<math::LogOp>(give(onReals([](double x) { return std::log(x); })))
      .Case<math::TanhOp>(give(onReals([](double x) { return std::tanh(x); })))
      .Case<math::SinOp>(give(onReals([](double x) { return std::sin(x); })))
      .Case<math::CosOp>(give(onReals([](double x) { return std::cos(x); })))
      .Case<math::ErfOp>(give(onReals([](double x) { return std::erf(x); })))
      .Case<math::PowFOp>(
          give(onReals([](double x, double y) { return std::pow(x, y); })))
      .Case<math::FmaOp>(give([](Scalar a, Scalar b, Scalar c) {
        return Scalar{.real = std::fma(a.real, b.real, c.real)};
      }))
      .Case<AddIOp>(give(onBits(std::plus())))
      .Case<SubIOp>(give(onBits(std::minus())))
      .Case<MulIOp>(give(onBits(std::multiplies())))
      .Case<AndIOp>(give(onBits(std::bit_and())))
      .Case<OrIOp>(give(onBits(std::bit_or())))
      .Case<XOrIOp>(give(onBits(std::bit_xor())))
      .Case<ShLIOp>(
          give(onBits([](uint64_t a, uint64_t b) { return a << b % 64; })))
      .Case<ShRSIOp>(
          give(onBits([](int64_t a, uint64_t b) { return a >> b % 64; })))
      .Case([&](ShRUIOp) {
        return onUnsigned(op, [](auto a, auto b) { return a >> b % 64; });
      })
      .Case([&](DivUIOp) {
        return onUnsigned(op, [](auto a, auto b) { return b ? a / b : a; });
      })
      .Case([&](RemUIOp) {
        return onUnsigned(op, [](auto a, auto b) { return b ? a % b : 0; });
      })
      .Case<DivSIOp>(give(onBits([](int64_t a, int64_t b) {
        return b == 0 ? a : int64_t(__int128(a) / b);
      })))
      .Case<RemSIOp>(give(onBits([](int64_t a, int64_t b) {
        return b == 0 ? 0 : int64_t(__int128(a) % b);
      })))
      .Case([&](MaxUIOp) {
        return onUnsigned(op, [](auto a, auto b) { return std::max(a, b); });
      })
      .Case([&](MinUIOp) {
        return onUnsigned(op, [](auto a, auto b) { return std::min(a, b); });
      })
      .Case<MaxSIOp>(
          give(onBits([](int64_t a, int64_t b) { return std::max(a, b); })))
      .Case<MinSIOp>(
          give(onBits([](int64_t a, int64_t b) { return std::min(a, b); })))
      .Case<SelectOp>(
          give([](Scalar c, Scalar a, Scalar b) { return c.integer ? a : b; }))
      .Case([](CmpIOp compare) {
        return onBits([p = compare.getPredicate()](uint64_t a, uint64_t b) {
          return applyCmpPredicate(p, APInt(64, a), APInt(64, b));
        });
      })
      .Case([](CmpFOp compare) -> ScalarFunction {
        return [p = compare.getPredicate()](Scalar a, Scalar b, Scalar) {
          return Scalar{.integer = applyCmpPredicate(p, APFloat(a.real),
                                                     APFloat(b.real))};
        };
      })
      .Case([](ConstantOp constant) -> ScalarFunction {
        Scalar value = toScalar(constant.getValue());
        return [value](Scalar, Scalar, Scalar) { return value; };
      })
      .Default(getConversion);
}

Tensor reference::combineAlong(const Tensor &source, size_t dim,
                               bmm::Combiner combiner) {
  SmallVector<int64_t> shape = source.shape;
  int64_t length = shape[dim],
          inner = llvm::product_of(ArrayRef(shape).drop_front(dim + 1));
  shape[dim] = std::max<int64_t>(length, 1);
  Tensor result(source.element, shape);
  using bmm::Combiner;
  auto combine = [&](Scalar a, Scalar b) -> Scalar {
    if (!source.isFloat())
      return {.integer = combiner == Combiner::Add
                             ? int64_t(uint64_t(a.integer) + b.integer)
                         : combiner == Combiner::Max
                             ? std::max(a.integer, b.integer)
                             : std::min(a.integer, b.integer)};
    APFloat x(a.real), y(b.real);
    return {.real = (combiner == Combiner::Add   ? x + y
                     : combiner == Combiner::Max ? llvm::maximum(x, y)
                                                 : llvm::minimum(x, y))
                        .convertToDouble()};
  };
  Scalar identity =
      toScalar(bmm::getIdentity(combiner, bmm::getSumType(source.element)));
  for (int64_t line = 0; line * shape[dim] < std::ssize(result.data); ++line) {
    auto at = [&](int64_t i) {
      return (line / inner * shape[dim] + i) * inner + line % inner;
    };
    Scalar total = identity;
    for (int64_t i = 0; i < length; ++i)
      total = combine(total, source.data[at(i)]);
    for (int64_t i = 0; i < shape[dim]; ++i)
      result.data[at(i)] = total;
  }
  return result;
}

void reference::keepParts(Tensor &values, bmm::FusedOp op, unsigned loop,
                          bmm::Combiner combiner) {
  bmm::PartsAttr parts = op.getPartsOf(loop);
  SmallVector<int64_t> strides = computeStrides(values.shape);
  int64_t total = 1;
  for (int64_t divided : parts.getOf().asArrayRef())
    total *= values.shape[divided];
  int64_t length =
      cast<AffineConstantExpr>(
          parts.getLength(getAffineConstantExpr(total, op.getContext())))
          .getValue();
  Scalar identity = toScalar(bmm::getIdentity(combiner, values.element));
  for (auto [position, scalar] : llvm::enumerate(values.data)) {
    SmallVector<int64_t> at = delinearize(int64_t(position), strides);
    int64_t iteration = 0;
    for (int64_t divided : parts.getOf().asArrayRef())
      iteration = iteration * values.shape[divided] + at[divided];
    if (iteration / length != at[loop])
      scalar = identity;
  }
}

std::vector<Tensor> reference::interpretScalars(Block &body,
                                                std::vector<Tensor> arguments,
                                                ArrayRef<int64_t> shape) {
  DenseMap<Value, Tensor> values;
  for (auto [argument, tensor] : llvm::zip(body.getArguments(), arguments))
    values.try_emplace(argument, std::move(tensor));
  for (Operation &op : body.without_terminator()) {
    if (auto across = dyn_cast<bmm::AcrossOp>(op)) {
      Tensor total = values.at(across.getValue());
      if (auto fused = dyn_cast<bmm::FusedOp>(body.getParentOp()))
        for (OpOperand &use : across->getUses())
          if (auto loop = isa<bmm::YieldOp>(use.getOwner())
                              ? fused.findPartLoop(use.getOperandNumber())
                              : std::nullopt)
            keepParts(total, fused, *loop, across.getCombiner());
      for (int64_t loop : across.getLoops())
        total = combineAlong(total, loop, across.getCombiner());
      values.try_emplace(across, std::move(total));
      continue;
    }
    if (auto within = dyn_cast<bmm::WithinOp>(op)) {
      Tensor runs = values.at(within.getValue());
      auto length = int64_t(within.getLength());
      runs.shape[within.getLoop()] /= length;
      runs.shape.insert(runs.shape.begin() + within.getLoop() + 1, length);
      runs = combineAlong(runs, within.getLoop() + 1, within.getCombiner());
      runs.shape = llvm::to_vector(shape);
      values.try_emplace(within, std::move(runs));
      continue;
    }
    if (auto dot = dyn_cast<bmm::DotOp>(op)) {
      Tensor terms = widen(values.at(dot.getLhs()), dot.getType());
      for (auto [term, factor] :
           llvm::zip(terms.data, values.at(dot.getRhs()).data))
        term.real *= factor.real;
      terms = combineAlong(terms, dot.getLoop(), bmm::Combiner::Add);
      for (Scalar &sum : terms.data)
        sum = fitTo(terms.element, sum);
      values.try_emplace(dot, std::move(terms));
      continue;
    }
    if (isa<bmm::LookupOp, bmm::UpdateOp>(op)) {
      std::optional<Tensor> result = interpretTableOp(
          &op,
          llvm::map_to_vector<0>(op.getOperands(),
                                 [&](Value v) { return values.at(v); }),
          shape);
      if (!result)
        return {};
      values.try_emplace(op.getResult(0), std::move(*result));
      continue;
    }
    Tensor result(op.getResult(0).getType(), shape);
    std::array<const Tensor *, 3> operands = {&result, &result, &result};
    for (OpOperand &operand : op.getOpOperands())
      operands[operand.getOperandNumber()] = &values.at(operand.get());
    ScalarFunction function = getScalarFunction(&op);
    for (auto [i, scalar] : llvm::enumerate(result.data))
      scalar = fitTo(result.element,
                     function(operands[0]->data[i], operands[1]->data[i],
                              operands[2]->data[i]));
    values.try_emplace(op.getResult(0), std::move(result));
  }
  std::vector<Tensor> results;
  for (Value yielded : body.getTerminator()->getOperands())
    results.push_back(values.at(yielded));
  return results;
}
