//===- Scalars.cpp - Parts of a chain's region, on fragments --------------===//

#include "passes/families/chain/Scalars.h"

#include "mlir/IR/IRMapping.h"

#include <numbers>

using namespace mlir;
using namespace mlir::bmm;

void bmm::requestInputs(TileKernel &kernel, const Chain &chain,
                        ValueRange wanted, tile::FragmentType type,
                        const Coord &at, Axis columns, Bindings &known) {
  for (llvm::SmallBitVector used = chain.getInputs(wanted);
       unsigned number : used.set_bits()) {
    const Operand &input = kernel.inputs[number];
    Val &bound = known[kernel.op.getBody()->getArgument(number)];
    if (!bound)
      bound = kernel.request(
          input,
          type.with(input.follows(Axis::M) || type.getColumns() == 1
                        ? type.getRows()
                        : 1,
                    input.follows(columns) ? type.getColumns() : 1),
          at, columns);
  }
}

/// The `x` and the number of `value`, if that is `x` times a number.
static std::pair<Value, double> splitFactor(Value value) {
  if (Operation *op = value.getDefiningOp();
      isa_and_nonnull<arith::MulFOp, arith::DivFOp>(op))
    if (std::optional<double> number = getFloatConstant(op->getOperand(1)))
      return {op->getOperand(0),
              isa<arith::MulFOp>(op) ? *number : 1 / *number};
  return {value, 1};
}

/// A power of e becomes one of 2, which flushes subnormals and takes over a
/// constant factor. And a power of 2 scales exactly, so an fma may do that.
static Value shorten(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto number = [&](double x) {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(float(x)));
  };
  if (!isa<math::ExpOp, arith::SubFOp>(op) ||
      !op->getResult(0).getType().isF32())
    return {};
  auto [x, factor] = splitFactor(op->getOperand(0));
  if (isa<math::ExpOp>(op)) {
    factor *= std::numbers::log2e;
    if (!std::isnormal(float(factor)))
      return {};
    return math::Exp2Op::create(
        b, b.createOrFold<arith::MulFOp>(x, number(factor)));
  }
  if (int exponent = 0; factor >= 1 || std::frexp(factor, &exponent) != 0.5)
    return {};
  return math::FmaOp::create(b, x, number(factor),
                             arith::NegFOp::create(b, op->getOperand(1)));
}

Vals bmm::evaluate(TileKernel &kernel, ValueRange wanted, const Bindings &known,
                   bool rough) {
  Vals inputs;
  for (Val fragment : llvm::make_second_range(known))
    inputs.push_back(kernel.receive(fragment));
  return kernel.map(
      inputs,
      [&](ImplicitLocOpBuilder &b, ValueRange elements) {
        IRMapping mapping;
        mapping.map(llvm::make_first_range(known), elements);
        SmallVector<Value> values = cloneScalars(b, wanted, mapping);
        if (!rough)
          return values;
        for (Value &value : values)
          value = widen(b, value);
        for (Operation &op : llvm::make_early_inc_range(*b.getInsertionBlock()))
          if (Value shorter = shorten(&op)) {
            llvm::replace(values, Value(op.getResult(0)), shorter);
            op.replaceAllUsesWith(ValueRange(shorter));
            op.erase();
          }
        return values;
      },
      rough);
}

Vals bmm::mapElements(TileKernel &kernel, ArrayRef<Val> inputs,
                      function_ref<Vals(ArrayRef<Val>)> formula) {
  return kernel.map(inputs, [&](ImplicitLocOpBuilder &b, ValueRange elements) {
    Emitter e(b.getLoc(), b.getInsertionBlock());
    return unwrap(formula(e.wrap(elements)));
  });
}

Vals bmm::findWindows(TileKernel &kernel, const Chain &chain,
                      tile::FragmentType type, const Coord &at) {
  Emitter &e = kernel.e;
  WindowOp window = chain.window;
  Type i64 = e.getI64Type();
  Val keys =
      e.emit<tile::SplatOp>(type.with(i64), kernel.size(Axis::K).to(i64));
  ValueRange wanted = window->getOperands().slice(1, 3);
  // The bounds do not read the index, which only gives them their shape.
  Bindings known;
  known[window.getIndex()] = keys;
  requestInputs(kernel, chain, wanted, type, at, Axis::K, known);
  Vals found = evaluate(kernel, wanted, known);
  Vals clamped =
      mapElements(kernel, {found[0], found[1], keys}, [](ArrayRef<Val> x) {
        return llvm::map_to_vector(x.drop_back(), [&](Val bound) {
          return min(combine(Combiner::Max, bound, bound.like(0)), x.back())
              .to(bound.emitter().getI32Type());
        });
      });
  return {clamped[0], clamped[1], found[2]};
}
