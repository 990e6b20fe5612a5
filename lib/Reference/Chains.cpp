//===- Chains.cpp - What a region with products means ---------------------===//
//
// Nothing is streamed: each value is computed whole, but only along the loops
// that change it.
//
//===----------------------------------------------------------------------===//

#include "lib/Reference/Chains.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;
using namespace mlir::bmm;

using Index = SmallVector<int64_t>;

static Scalar getElement(const Tensor &tensor, const Index &at) {
  int64_t offset = 0;
  for (auto [size, index] : llvm::zip(tensor.shape, at))
    offset = offset * size + (size == 1 ? 0 : index);
  return tensor.data[offset];
}

/// `tensor`, repeated or cut to `shape`.
static Tensor resize(const Tensor &tensor, const Index &shape) {
  Tensor result(tensor.element, shape);
  Index strides = computeStrides(shape);
  for (auto [position, element] : llvm::enumerate(result.data))
    element = getElement(tensor, delinearize(int64_t(position), strides));
  return result;
}

namespace {
class ChainInterpreter {
public:
  ChainInterpreter(FusedOp op, std::vector<Tensor> arguments,
                   ArrayRef<int64_t> loops)
      : op(op), loops(loops), parts(op.getPartsOf(loops.size() - 1)) {
    for (auto [argument, tensor] :
         llvm::zip(op.getBody()->getArguments(), arguments))
      values.try_emplace(argument, std::move(tensor));
  }

  std::vector<Tensor> run() {
    for (Operation &scalar : op.getBody()->without_terminator())
      values.try_emplace(scalar.getResult(0), evaluate(&scalar));
    std::vector<Tensor> results;
    for (Value yielded : op.getBody()->getTerminator()->getOperands())
      results.push_back(values.at(yielded));
    return results;
  }

private:
  using Elements = SmallVector<Scalar, 7>;

  Elements getOperands(Operation *scalar, const Index &at) const {
    Elements elements;
    for (Value operand : scalar->getOperands())
      elements.push_back(getElement(values.at(operand), at));
    elements.resize(std::max<size_t>(elements.size(), 3));
    return elements;
  }

  /// The result of `scalar`, which does not change along the `reduced` loop.
  Tensor tabulate(Operation *scalar, std::optional<int64_t> reduced,
                  function_ref<Scalar(Index)> compute) const {
    Index shape(loops.size(), 1);
    for (Value operand : scalar->getOperands())
      for (auto [size, own] : llvm::zip(
               shape,
               ArrayRef(values.at(operand).shape).take_back(loops.size())))
        size = own == 1 ? size : own;
    if (reduced)
      shape[*reduced] = 1;
    if (isDivided(reduced))
      shape.back() = loops.back();
    Tensor result(scalar->getResult(0).getType(), shape);
    Index strides = computeStrides(shape);
    for (auto [position, element] : llvm::enumerate(result.data))
      element = fitTo(result.element,
                      compute(delinearize(int64_t(position), strides)));
    return result;
  }

  bool isDivided(std::optional<int64_t> loop) const {
    return parts && parts.getMost() && loop == parts.getOf()[0];
  }

  /// Folds the operands along `loop`, or along each part of it.
  Tensor reduce(Operation *scalar, int64_t loop, double identity,
                function_ref<double(double, const Elements &)> add) const {
    int64_t length = loops[loop];
    if (isDivided(loop))
      length = cast<AffineConstantExpr>(parts.getLength(getAffineConstantExpr(
                                            length, scalar->getContext())))
                   .getValue();
    return tabulate(scalar, loop, [&](Index at) -> Scalar {
      int64_t first = isDivided(loop) ? at.back() * length : 0;
      double total = identity;
      for (at[loop] = first; at[loop] < std::min(first + length, loops[loop]);
           ++at[loop])
        total = add(total, getOperands(scalar, at));
      return {.real = total};
    });
  }

  Tensor fold(AcrossOp across) {
    const Tensor &source = values.at(across.getValue());
    Index shape = source.shape;
    for (int64_t loop : across.getLoops())
      shape[loop] = loops[loop];
    std::optional<unsigned> part;
    for (OpOperand &use : across->getUses())
      if (isa<YieldOp>(use.getOwner()) &&
          (part = op.findPartLoop(use.getOperandNumber())))
        shape[*part] = loops[*part];
    Tensor total = resize(source, shape);
    if (part)
      keepParts(total, op, *part, across.getCombiner());
    for (int64_t loop : across.getLoops()) {
      total = combineAlong(total, loop, across.getCombiner());
      shape[loop] = 1;
    }
    return resize(total, shape);
  }

  Tensor gather(LookupOp lookup) const {
    const Tensor &table = values.at(lookup.getTable()),
                 &rows = values.at(lookup.getIndices().front());
    return tabulate(lookup, {}, [&](Index at) {
      at.insert(at.begin(), std::clamp<int64_t>(getElement(rows, at).integer, 0,
                                                table.shape[0] - 1));
      return getElement(table, at);
    });
  }

  Tensor evaluate(Operation *scalar) {
    if (auto dot = dyn_cast<DotOp>(scalar))
      return reduce(dot, int64_t(dot.getLoop()), 0,
                    [](double sum, const Elements &x) {
                      return sum + x[0].real * x[1].real;
                    });
    if (auto across = dyn_cast<AcrossOp>(scalar)) {
      if (isFold(across))
        return fold(across);
      bool sums = across.getCombiner() == Combiner::Add;
      return reduce(across, across.getLoops()[0], sums ? 0 : -INFINITY,
                    [&](double total, const Elements &x) {
                      double own = x[0].real;
                      return sums                             ? total + own
                             : std::isnan(own) || own > total ? own
                                                              : total;
                    });
    }
    if (auto lookup = dyn_cast<LookupOp>(scalar))
      return gather(lookup);
    if (isa<WindowOp>(scalar))
      return tabulate(scalar, {}, [&](const Index &at) {
        Elements x = getOperands(scalar, at);
        bool inside =
            x[1].integer <= x[0].integer && x[0].integer < x[2].integer;
        return x[!inside ? 6 : x[3].integer ? 4 : 5];
      });
    ScalarFunction function = getScalarFunction(scalar);
    return tabulate(scalar, {}, [&](const Index &at) {
      Elements x = getOperands(scalar, at);
      return function(x[0], x[1], x[2]);
    });
  }

  FusedOp op;
  ArrayRef<int64_t> loops;
  PartsAttr parts;
  DenseMap<Value, Tensor> values;
};
} // namespace

std::vector<Tensor> reference::interpretChain(FusedOp op,
                                              std::vector<Tensor> arguments,
                                              ArrayRef<int64_t> loops) {
  return ChainInterpreter(op, std::move(arguments), loops).run();
}
