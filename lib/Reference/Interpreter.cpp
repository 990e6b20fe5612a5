//===- Interpreter.cpp - What the tensor ops mean -------------------------===//

#include "lib/Reference/Interpreter.h"

#include "dialect/Ops.h"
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

/// The last `count` dimensions before `end`.
static SmallVector<int64_t> trailing(size_t count, size_t end) {
  return llvm::to_vector(
      llvm::seq<int64_t>(int64_t(end - count), int64_t(end)));
}

/// [batch..., M, K] times [batch..., K, N], rounded to `type`.
static Tensor multiply(const Tensor &lhs, const Tensor &rhs, Type type) {
  SmallVector<int64_t> shape = lhs.shape;
  int64_t m = shape.end()[-2], k = shape.back(), n = rhs.shape.back();
  shape.back() = n;
  Tensor result(type, shape);
  for (int64_t row = 0; row * n < std::ssize(result.data); ++row)
    for (int64_t i = 0; i < k; ++i) {
      double left = lhs.data[row * k + i].real;
      const Scalar *right = &rhs.data[(row / m * k + i) * n];
      for (int64_t column = 0; column < n; ++column)
        result.data[row * n + column].real += left * right[column].real;
    }
  for (Scalar &sum : result.data)
    sum.real = roundTo(type, sum.real);
  return result;
}

/// `source` without its last dimension, rounded to `type`.
static Tensor reduce(const Tensor &source, Combiner combiner, Type type) {
  int64_t length = source.shape.back();
  Tensor result(type, ArrayRef(source.shape).drop_back());
  for (auto [row, total] : llvm::enumerate(result.data)) {
    APFloat value =
        cast<FloatAttr>(
            getIdentity(combiner, Float64Type::get(type.getContext())))
            .getValue();
    for (Scalar scalar : ArrayRef(source.data).slice(row * length, length)) {
      APFloat next(scalar.real);
      value = combiner == Combiner::Add   ? value + next
              : combiner == Combiner::Max ? llvm::maximum(value, next)
                                          : llvm::minimum(value, next);
    }
    total.real = roundTo(type, value.convertToDouble());
  }
  return result;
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
              .Case<MatmulOpInterface, ReduceOp, PointwiseOp, FusedOp,
                    TransposeOp, BroadcastOp, ReshapeOp, tensor::EmptyOp,
                    arith::ConstantOp>(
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
    return {multiply(expand(op.getLhs(), op.getTransposeLhs(), rank - 1),
                     expand(op.getRhs(), op.getTransposeRhs(), rank - 2),
                     type.getElementType())};
  }

  Results evaluate(ReduceOp op) {
    const Tensor &input = values.at(op.getInput());
    SmallVector<int64_t> shape(op.getType().getShape());
    SmallVector<int64_t> dims = trailing(shape.size(), shape.size());
    dims.insert(dims.begin() + op.getDimension(), std::ssize(shape));
    shape.push_back(input.shape[op.getDimension()]);
    return {reduce(spread(input, dims, shape), op.getCombiner(),
                   op.getType().getElementType())};
  }

  Results evaluate(PointwiseOp op) {
    Shape shape = op.getType().getShape();
    Results inputs;
    for (Value value : op.getInputs()) {
      const Tensor &input = values.at(value);
      inputs.push_back(
          spread(input, trailing(input.shape.size(), shape.size()), shape));
    }
    return interpretScalars(*op.getBody(), std::move(inputs), shape);
  }

  /// Everything is laid out over the loops of the first result. The factors get
  /// two more dimensions: the summed loop, and their own.
  Results evaluate(FusedOp op) {
    auto maps = llvm::to_vector(op.getMaps().getAsValueRange<AffineMapAttr>());
    AffineMap first = maps[op.getNumOperands()];
    Shape shape = getTensorType(op.getResult(0)).getShape();
    int64_t rank = std::ssize(shape);
    size_t factors = op.getFactors().size();
    auto locate = [&](AffineMap map, AffineMap in) {
      return llvm::map_to_vector(
          map.getResults(), [&](AffineExpr loop) -> int64_t {
            if (std::optional<unsigned> dim = in.getResultPosition(loop))
              return *dim;
            return rank + llvm::any_of(ArrayRef(maps).take_front(factors),
                                       [&](AffineMap factor) {
                                         return !factor.getResultPosition(loop);
                                       });
          });
    };

    Results inputs;
    for (auto [index, value] : llvm::enumerate(op.getOperands())) {
      const Tensor &operand = values.at(value);
      SmallVector<int64_t> dims = locate(maps[index], first), sizes(shape);
      if (index >= factors) {
        inputs.push_back(spread(operand, dims, sizes));
        continue;
      }
      sizes.append({1, 1});
      for (auto [dim, size] : llvm::zip(dims, operand.shape))
        if (dim >= rank && size != 1)
          sizes[dim] = size;
      inputs.push_back(
          reduce(spread(operand, dims, sizes), Combiner::Add, operand.element));
    }
    if (factors == 2) {
      for (auto [lhs, rhs] : llvm::zip(inputs[0].data, inputs[1].data))
        lhs.real *= rhs.real;
      inputs.erase(inputs.begin() + 1);
    }
    if (factors)
      inputs[0] = reduce(inputs[0], op.getCombiner(),
                         op.getBody()->getArgument(0).getType());

    Results results = interpretScalars(*op.getBody(), std::move(inputs), shape);
    for (auto [index, result] : llvm::enumerate(results))
      result = spread(result, locate(first, maps[op.getNumOperands() + index]),
                      getTensorType(op.getResult(index)).getShape());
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

  static Results evaluate(tensor::EmptyOp op) {
    return {Tensor(op.getType().getElementType(), op.getType().getShape())};
  }

  static Results evaluate(arith::ConstantOp op) {
    auto elements = dyn_cast<DenseElementsAttr>(op.getValue());
    if (!elements)
      return {};
    Tensor result(elements.getElementType(), elements.getType().getShape());
    for (auto [scalar, value] :
         llvm::zip(result.data, elements.getValues<Attribute>())) {
      if (result.isFloat())
        scalar.real = cast<FloatAttr>(value).getValueAsDouble();
      else
        scalar.integer = cast<IntegerAttr>(value).getValue().getSExtValue();
    }
    return {result};
  }

  DenseMap<Value, Tensor> values;
};

} // namespace

FailureOr<std::vector<Tensor>>
reference::interpret(func::FuncOp function, ArrayRef<Tensor> arguments) {
  return Interpreter().run(function, arguments);
}
