//===- Interpreter.cpp - What the tensor ops mean -------------------------===//

#include "lib/Reference/Interpreter.h"

#include "dialect/Ops.h"
#include "lib/Reference/Chains.h"
#include "lib/Reference/Tables.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;
using namespace mlir::bmm;

using Shape = ArrayRef<int64_t>;

/// A tensor of `shape`, in which dimension `i` of `source` has become dimension
/// `dims[i]`. It repeats along the others, and along those of size 1.
static Tensor spread(const Tensor &source, Shape dims, Shape shape) {
  SmallVector<int64_t> strides(shape.size());
  for (auto [size, stride, dim] :
       llvm::zip(source.shape, computeStrides(source.shape), dims))
    if (size != 1)
      strides[dim] = stride;
  Tensor result(source.element, shape);
  for (auto [position, scalar] : llvm::enumerate(result.data)) {
    size_t rest = position, offset = 0;
    for (auto [size, stride] :
         llvm::zip(llvm::reverse(shape), llvm::reverse(strides))) {
      offset += rest % size * stride;
      rest /= size;
    }
    scalar = source.data[offset];
  }
  return result;
}

static Tensor layOutDigits(const Tensor &source, AffineMap map, Shape loops) {
  Tensor result(source.element, loops);
  SmallVector<int64_t> pitches = computeStrides(loops);
  std::vector<int64_t> offsets(result.data.size());
  for (auto [index, stride] :
       llvm::zip(map.getResults(), computeStrides(source.shape)))
    for (const Digit &digit : Digits::parse(index).value_or(Digits()))
      for (auto [position, offset] : llvm::enumerate(offsets))
        offset +=
            stride * Digits{digit}.at(int64_t(position) / pitches[digit.loop] %
                                      loops[digit.loop]);
  for (auto [scalar, offset] : llvm::zip(result.data, offsets))
    scalar = source.data[offset];
  return result;
}

/// Sets to zero the elements of `terms` whose index along `cut` is not in the
/// group that their index along `group` names. With no such loop, that is 0.
static void keepGroups(Tensor &terms, const Tensor &ends,
                       std::optional<unsigned> group,
                       std::optional<unsigned> cut) {
  SmallVector<int64_t> bounds = {0}, pitches = computeStrides(terms.shape);
  for (Scalar end : ends.data)
    bounds.push_back(std::max(bounds.back(), end.integer));
  for (auto [position, scalar] : llvm::enumerate(terms.data)) {
    auto along = [&](std::optional<unsigned> loop) {
      return loop ? int64_t(position) / pitches[*loop] % terms.shape[*loop] : 0;
    };
    if (along(cut) < bounds[along(group)] ||
        along(cut) >= bounds[along(group) + 1])
      scalar = {};
  }
}

static void multiplyBy(const Tensor &lhs, Tensor &terms) {
  for (auto [factor, term] : llvm::zip(lhs.data, terms.data))
    if (terms.isFloat())
      term.real *= factor.real;
    else
      term.integer *= factor.integer;
}

/// `source` with a dimension for each of `loops`, which `map` says how it
/// follows. A table keeps its indexed dimensions first, and does not repeat.
static Tensor layOut(const Tensor &source, AffineMap map, Shape loops) {
  if (llvm::any_of(map.getResults(), llvm::IsaPred<AffineBinaryOpExpr>))
    return layOutDigits(source, map, loops);
  unsigned indexed = map.getNumSymbols();
  SmallVector<int64_t> dims, shape(Shape(source.shape).take_front(indexed));
  for (auto [loop, size] : llvm::enumerate(loops))
    shape.push_back(!indexed || map.isFunctionOfDim(loop) ? size : 1);
  for (AffineExpr index : map.getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    dims.push_back(loop                    ? indexed + loop.getPosition()
                   : dims.size() < indexed ? std::ssize(dims)
                                           : 0);
  }
  return spread(source, dims, shape);
}

/// The offset of each element of the slice that `op` takes of a tensor of
/// `whole`.
template <typename Op>
static SmallVector<int64_t> getWindow(Op op, Shape part, Shape whole) {
  SmallVector<int64_t> offsets = {0};
  for (auto [size, first, step, stride] : llvm::zip(
           part, op.getStaticOffsets(), op.getSteps(), computeStrides(whole)))
    for (int64_t outer : std::exchange(offsets, {}))
      for (int64_t i = 0; i < size; ++i)
        offsets.push_back(outer + (first + i * step) * stride);
  return offsets;
}

/// The last `count` dimensions before `end`.
static SmallVector<int64_t> trailing(size_t count, size_t end) {
  return llvm::to_vector(
      llvm::seq<int64_t>(int64_t(end - count), int64_t(end)));
}

/// The first element of `source` along each dimension that `map` does not
/// follow, as a tensor of `type` with that map.
static Tensor gather(const Tensor &source, AffineMap map,
                     RankedTensorType type) {
  Tensor result(type.getElementType(), type.getShape());
  SmallVector<int64_t> from = computeStrides(source.shape);
  for (auto [position, scalar] : llvm::enumerate(result.data)) {
    size_t rest = position, offset = 0;
    for (auto [size, index] : llvm::zip(llvm::reverse(result.shape),
                                        llvm::reverse(map.getResults()))) {
      if (auto loop = dyn_cast<AffineDimExpr>(index))
        offset += rest % size * from[map.getNumSymbols() + loop.getPosition()];
      else if (auto symbol = dyn_cast<AffineSymbolExpr>(index))
        offset += rest % size * from[symbol.getPosition()];
      else
        for (const Digit &run : Digits::parse(index).value_or(Digits()))
          offset += rest % size * run.every * from[run.loop];
      rest /= size;
    }
    scalar = source.data[offset];
    scalar = fitTo(result.element, scalar);
  }
  return result;
}

/// `source` reduced along `dim`, which keeps size 1, and rounded to `type`.
static Tensor reduce(const Tensor &source, size_t dim, Combiner combiner,
                     Type type) {
  SmallVector<int64_t> shape = source.shape;
  shape[dim] = 1;
  return gather(
      combineAlong(source, dim, combiner),
      AffineMap::getMultiDimIdentityMap(shape.size(), type.getContext()),
      RankedTensorType::get(shape, type));
}

namespace {
class Interpreter {
public:
  FailureOr<std::vector<Tensor>> run(func::FuncOp function,
                                     ArrayRef<Tensor> arguments) {
    for (auto [argument, tensor] :
         llvm::zip(function.getArguments(), arguments))
      values.try_emplace(argument, tensor);
    for (Operation &op : function.front().without_terminator()) {
      if (llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
        continue;
      std::vector<Tensor> results =
          TypeSwitch<Operation *, std::vector<Tensor>>(&op)
              .Case<MatmulOpInterface, GroupedMatmulOp, ReduceOp, PointwiseOp,
                    FusedOp, TransposeOp, BroadcastOp, ReshapeOp, SliceOp,
                    IotaOp, InsertOp, ConcatOp, ScatterOp, PlaceOp, AllocateOp,
                    tensor::EmptyOp, arith::ConstantOp>(
                  [&](auto known) { return evaluate(known); })
              .Default([](Operation *) { return std::vector<Tensor>(); });
      if (results.empty())
        return op.emitOpError("cannot be interpreted");
      for (auto [result, tensor] : llvm::zip(op.getResults(), results))
        values.try_emplace(result, std::move(tensor));
    }
    std::vector<Tensor> results;
    for (Value result : function.front().getTerminator()->getOperands())
      results.push_back(values.at(result));
    return results;
  }

private:
  using Results = std::vector<Tensor>;

  Results evaluate(MatmulOpInterface op) {
    RankedTensorType type = getTensorType(op->getResult(0));
    size_t rank = type.getRank();
    // `summed` is where K stands once the factor is no longer transposed.
    auto expand = [&](Value value, bool transposed, size_t summed) {
      const Tensor &factor = values.at(value);
      SmallVector<int64_t> dims = trailing(factor.shape.size(), rank);
      if (transposed)
        std::swap(dims.end()[-1], dims.end()[-2]);
      SmallVector<int64_t> shape(type.getShape());
      shape[summed] = factor.shape[llvm::find(dims, summed) - dims.begin()];
      return spread(factor, dims, shape);
    };
    return {multiplyAdd(expand(op.getLhs(), op.getTransposeLhs(), rank - 1),
                        expand(op.getRhs(), op.getTransposeRhs(), rank - 2),
                        Tensor(type.getElementType(), type.getShape()))};
  }

  Results evaluate(GroupedMatmulOp op) {
    const Tensor &lhs = values.at(op.getLhs()), &rhs = values.at(op.getRhs());
    Tensor result = getZeros(op);
    bool ofRows = op.getCut() == Cut::Rows;
    int64_t m = lhs.shape[0], k = lhs.shape[1], n = rhs.shape.back(), start = 0;
    auto cut = [](const Tensor &whole, int64_t first, Shape shape,
                  int64_t pitch) {
      Tensor part(whole.element, shape);
      for (int64_t row = 0; row < shape[0]; ++row)
        std::copy_n(whole.data.begin() + first + row * pitch, shape[1],
                    part.data.begin() + row * shape[1]);
      return part;
    };
    for (auto [index, given] : llvm::enumerate(values.at(op.getEnds()).data)) {
      int64_t group = int64_t(index),
              length = std::clamp(given.integer, start, ofRows ? m : k) - start;
      Tensor part = ofRows ? multiplyAdd(cut(lhs, start * k, {length, k}, k),
                                         cut(rhs, group * k * n, {k, n}, n),
                                         Tensor(result.element, {length, n}))
                           : multiplyAdd(cut(lhs, start, {m, length}, k),
                                         cut(rhs, start * n, {length, n}, n),
                                         Tensor(result.element, {m, n}));
      llvm::copy(part.data,
                 result.data.begin() + (ofRows ? start : group * m) * n);
      start += length;
    }
    return {result};
  }

  Results evaluate(ReduceOp op) {
    Tensor result = reduce(values.at(op.getInput()), op.getDimension(),
                           op.getCombiner(), op.getType().getElementType());
    result.shape = llvm::to_vector(op.getType().getShape());
    return {result};
  }

  Results evaluate(PointwiseOp op) {
    Shape shape = op.getType().getShape();
    Results inputs;
    for (auto [input, map] : llvm::zip(op.getInputs(), op.getLoopMaps()))
      inputs.push_back(layOut(values.at(input), map, shape));
    return interpretScalars(*op.getBody(), std::move(inputs), shape);
  }

  /// Everything is laid out with a dimension for each loop.
  Results evaluate(FusedOp op) {
    SmallVector<AffineMap> maps = op.getLoopMaps();
    SmallVector<int64_t> sizes(maps[0].getNumDims(), 1);
    for (auto [tensor, map] : llvm::zip(
             llvm::concat<Value>(op.getOperands(), op.getResults()), maps))
      for (auto [size, index] :
           llvm::zip(getTensorType(tensor).getShape(), map.getResults()))
        if (auto loop = dyn_cast<AffineDimExpr>(index))
          sizes[loop.getPosition()] = size;
    if (op.isChain())
      return evaluateChain(op, sizes);
    auto getOperands = [&](size_t first, size_t end) {
      Results tensors;
      for (size_t operand = first; operand < end; ++operand)
        tensors.push_back(
            layOut(values.at(op.getOperand(operand)), maps[operand], sizes));
      return tensors;
    };

    // Only the inputs follow the loop of a side product.
    auto side = cast_or_null<DotOp>(op.getSideProduct());
    int64_t sideDepth = side ? std::exchange(sizes[side.getLoop()], 1) : 0;
    size_t firstInput = op.getNumOperands() - op.getInputs().size();
    Results factors = getOperands(0, firstInput - bool(op.getEnds()));
    if (!op.getPrologue().empty()) {
      factors =
          interpretScalars(op.getPrologue().front(), std::move(factors), sizes);
      if (factors.empty())
        return {};
    }
    llvm::SmallBitVector summed = ~op.getRegionLoops();
    if (op.getUpdated() && !op.isProduct())
      summed.reset();
    if (side)
      summed.reset(side.getLoop());
    std::optional<unsigned> k, group = op.findGroupLoop();
    bool sumsGroups = group && summed[*group];
    if (sumsGroups)
      summed.reset(*group);
    for (unsigned loop : summed.set_bits()) {
      bool lhs = maps[0].isFunctionOfDim(loop),
           rhs = !op.isProduct() || maps[1].isFunctionOfDim(loop);
      if (lhs && rhs) {
        k = loop;
        continue;
      }
      // One factor is summed over its terms, and the other is the same for all.
      for (auto [index, factor] : llvm::enumerate(factors))
        factor =
            reduce(factor, loop, index == rhs ? Combiner::Add : Combiner::Max,
                   factor.element);
      sizes[loop] = 1;
    }

    Results arguments;
    for (Tensor &product :
         MutableArrayRef(factors).take_back(op.getNumSums())) {
      if (op.isProduct())
        multiplyBy(factors[0], product);
      product.element = getSumType(product.element);
      if (op.getEnds())
        keepGroups(product, values.at(op.getEnds()), group, op.findCutLoop());
      if (auto loop = op.findPartLoop(0);
          loop && op.getPartsOf(*loop).getMost())
        keepParts(product, op, *loop, op.getCombiner());
      arguments.push_back(
          k ? reduce(product, *k, op.getCombiner(), product.element) : product);
      if (sumsGroups)
        arguments.back() =
            reduce(arguments.back(), *group, Combiner::Add, product.element);
    }
    if (sumsGroups)
      sizes[*group] = 1;
    if (k)
      sizes[*k] = 1;
    if (side) {
      sizes[side.getLoop()] = sideDepth;
      for (Tensor &sum : arguments)
        sum = spread(sum, trailing(sizes.size(), sizes.size()), sizes);
    }
    llvm::append_range(arguments, getOperands(firstInput, op.getNumOperands()));
    Results results =
        interpretScalars(*op.getBody(), std::move(arguments), sizes);
    for (auto [result, value, map] :
         llvm::zip(results, op.getResults(),
                   ArrayRef(maps).drop_front(op.getNumOperands())))
      result = gather(result, map, getTensorType(value));
    return results;
  }

  Results evaluateChain(FusedOp op, Shape loops) {
    SmallVector<AffineMap> maps = op.getLoopMaps();
    auto getFollowed = [&](AffineMap map) {
      SmallVector<int64_t> shape(loops);
      for (auto [loop, size] : llvm::enumerate(shape))
        size = map.isFunctionOfDim(loop) ? size : 1;
      return shape;
    };
    Results inputs;
    for (auto [input, map] : llvm::zip(op.getInputs(), maps))
      inputs.push_back(layOut(values.at(input), map, getFollowed(map)));
    Results results = interpretChain(op, std::move(inputs), loops);
    for (auto [result, value, map] :
         llvm::zip(results, op.getResults(),
                   llvm::drop_begin(maps, op.getNumOperands())))
      result = gather(spread(result, trailing(loops.size(), loops.size()),
                             getFollowed(map)),
                      map, getTensorType(value));
    return results;
  }

  Results evaluate(TransposeOp op) {
    return {spread(values.at(op.getInput()),
                   invertPermutationVector(op.getPermutation()),
                   op.getType().getShape())};
  }

  Results evaluate(BroadcastOp op) {
    return {spread(values.at(op.getInput()), op.getDimensions(),
                   op.getType().getShape())};
  }

  Results evaluate(ReshapeOp op) {
    Tensor result = values.at(op.getInput());
    result.shape = llvm::to_vector(op.getType().getShape());
    return {result};
  }

  Results evaluate(SliceOp op) {
    const Tensor &whole = values.at(op.getInput());
    Tensor part = getZeros(op);
    for (auto [scalar, offset] :
         llvm::zip(part.data, getWindow(op, part.shape, whole.shape)))
      scalar = whole.data[offset];
    return {part};
  }

  Results evaluate(InsertOp op) {
    const Tensor &part = values.at(op.getUpdate());
    Tensor whole = values.at(op.getDest());
    for (auto [scalar, offset] :
         llvm::zip(part.data, getWindow(op, part.shape, whole.shape)))
      whole.data[offset] = scalar;
    return {whole};
  }

  Results evaluate(ConcatOp op) {
    Tensor whole = getZeros(op);
    auto next = whole.data.begin();
    for (int64_t row = 0; next != whole.data.end(); ++row)
      for (Value value : op.getParts()) {
        const Tensor &part = values.at(value);
        int64_t length =
            llvm::product_of(Shape(part.shape).drop_front(op.getDimension()));
        next = std::copy_n(part.data.begin() + row * length, length, next);
      }
    return {whole};
  }

  Results evaluate(ScatterOp op) {
    SmallVector<int64_t> loops(op.getUpdates().getType().getShape());
    std::rotate(loops.begin(), loops.begin() + 1, loops.end());
    Results operands;
    for (auto [operand, map] : llvm::zip(op.getOperands(), op.getLoopMaps()))
      operands.push_back(layOut(values.at(operand), map, loops));
    std::optional<Tensor> result = interpretTableOp(op, operands, loops);
    if (!result)
      return {};
    result->shape = llvm::to_vector(op.getType().getShape());
    return {*result};
  }

  static Results evaluate(IotaOp op) {
    Tensor result = getZeros(op);
    int64_t next =
        op.getStart() ? getConstantIntValue(op.getStart()).value_or(0) : 0;
    for (Scalar &scalar : result.data)
      scalar.integer = next++;
    return {result};
  }

  Results evaluate(PlaceOp op) { return {values.at(op.getValue())}; }
  static Results evaluate(AllocateOp op) { return {getZeros(op)}; }
  static Results evaluate(tensor::EmptyOp op) { return {getZeros(op)}; }

  static Tensor getZeros(Value like) {
    return {getElementTypeOrSelf(like), getTensorType(like).getShape()};
  }

  static Results evaluate(arith::ConstantOp op) {
    auto elements = dyn_cast<DenseElementsAttr>(op.getValue());
    if (!elements)
      return {};
    Tensor result(elements.getElementType(), elements.getType().getShape());
    for (auto [scalar, value] :
         llvm::zip(result.data, elements.getValues<Attribute>()))
      scalar = toScalar(value);
    return {result};
  }

  DenseMap<Value, Tensor> values;
};

} // namespace

FailureOr<std::vector<Tensor>>
reference::interpret(func::FuncOp function, ArrayRef<Tensor> arguments) {
  return Interpreter().run(function, arguments);
}
