//===- Shapes.cpp - Symbolic sizes and strides ----------------------------===//

#include "passes/analysis/Shapes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

AffineExpr bmm::getVolume(ArrayRef<AffineExpr> extents, MLIRContext *context) {
  AffineExpr volume = getAffineConstantExpr(1, context);
  for (AffineExpr extent : llvm::reverse(extents))
    volume = volume * extent;
  return volume;
}

static Extents getDenseStrides(ArrayRef<AffineExpr> sizes) {
  Extents strides;
  for (auto [dim, size] : llvm::enumerate(sizes))
    strides.push_back(getVolume(sizes.drop_front(dim + 1), size.getContext()));
  return strides;
}

/// The strides of `shape` over the elements of a tensor with `sizes` and
/// `strides`, if there are any. Both shapes are walked from the inside out;
/// `left` elements, `stride` apart, remain of the evenly spaced run in hand.
static std::optional<Extents> getReshapedStrides(Extents sizes, Extents strides,
                                                 ArrayRef<AffineExpr> shape,
                                                 MLIRContext *context) {
  Extents result(shape.size(), getAffineConstantExpr(0, context));
  AffineExpr one = getAffineConstantExpr(1, context), left = one, stride = one;
  auto divides = [&](AffineExpr size) {
    auto divisor = getConstant(size), dividend = getConstant(left);
    return size == left || (divisor && dividend && *dividend % *divisor == 0);
  };
  for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
    if (shape[dim] == 1)
      continue;
    while (!divides(shape[dim])) {
      if (sizes.empty())
        return std::nullopt;
      AffineExpr nextSize = sizes.pop_back_val();
      AffineExpr nextStride = strides.pop_back_val();
      if (left == 1)
        stride = nextStride;
      else if (nextSize != 1 && nextStride != stride * left)
        return std::nullopt;
      left = left * nextSize;
    }
    result[dim] = stride;
    stride = stride * shape[dim];
    left = left == shape[dim] ? one : left.floorDiv(shape[dim]);
  }
  return result;
}

AffineExpr ShapeAnalysis::constant(int64_t value) {
  return getAffineConstantExpr(value, function.getContext());
}

AffineExpr ShapeAnalysis::addSymbol(Symbol symbol) {
  symbols.push_back(symbol);
  return getAffineSymbolExpr(symbols.size() - 1, function.getContext());
}

void ShapeAnalysis::bind(BlockArgument argument, ArrayRef<int64_t> shape) {
  sizes[argument] = getAffineConstantExprs(shape, function.getContext());
}

Extents ShapeAnalysis::getSizes(Value tensor) {
  auto [it, unseen] = sizes.try_emplace(tensor);
  if (unseen)
    for (auto [dim, size] : llvm::enumerate(getTensorType(tensor).getShape()))
      it->second.push_back(ShapedType::isDynamic(size)
                               ? addSymbol({tensor, unsigned(dim)})
                               : constant(size));
  return it->second;
}

AffineExpr ShapeAnalysis::getIndex(Value index) {
  if (std::optional<int64_t> value = getConstantIntValue(index))
    return constant(*value);
  auto [it, unseen] = indices.try_emplace(index);
  if (unseen)
    it->second = addSymbol({index});
  return it->second;
}

Layout ShapeAnalysis::getLayout(Value tensor) {
  if (auto it = layouts.find(tensor); it != layouts.end())
    return it->second;
  Layout layout{tensor, getDenseStrides(getSizes(tensor))};
  auto argument = dyn_cast<BlockArgument>(tensor);
  if (!argument || argument.getOwner() != &function.front())
    return layout;
  if (auto strides = function.getArgAttrOfType<DenseI64ArrayAttr>(
          argument.getArgNumber(), BMMDialect::kStrides))
    layout.strides = getAffineConstantExprs(strides, function.getContext());
  if (auto align = function.getArgAttrOfType<IntegerAttr>(
          argument.getArgNumber(), BMMDialect::kAlign))
    layout.align = std::min(layout.align, align.getInt());
  return layout;
}

bool ShapeAnalysis::isDense(Value tensor) {
  Extents shape = getSizes(tensor);
  return llvm::is_contained(shape, constant(0)) ||
         llvm::all_of(llvm::zip(shape, getLayout(tensor).strides,
                                getDenseStrides(shape)),
                      [](auto dim) {
                        auto [size, stride, dense] = dim;
                        return size == 1 || stride == dense;
                      });
}

bool ShapeAnalysis::requireEqual(Operation *op, AffineExpr lhs,
                                 AffineExpr rhs) {
  if (lhs == rhs)
    return true;
  if (getConstant(lhs) && getConstant(rhs))
    return false;
  guards.push_back({lhs, rhs, op});
  return true;
}

/// Refuses a tensor that is too large for its offsets to be computed safely.
static LogicalResult checkSizes(Value tensor, ArrayRef<AffineExpr> sizes) {
  constexpr double kMaxElements = 0x1p48;
  double elements = 1;
  for (AffineExpr size : sizes) {
    int64_t value = getConstant(size).value_or(1);
    if (value < 0)
      return emitError(tensor.getLoc()) << "a size is negative: " << value;
    elements *= double(std::max<int64_t>(value, 1));
  }
  if (elements > kMaxElements)
    return emitError(tensor.getLoc())
           << tensor.getType() << " has more than 2^48 elements";
  return success();
}

LogicalResult ShapeAnalysis::setSizes(Value result,
                                      ArrayRef<AffineExpr> dynamic) {
  Extents shape;
  for (int64_t size : getTensorType(result).getShape())
    shape.push_back(ShapedType::isDynamic(size) ? dynamic.consume_front()
                                                : constant(size));
  return checkSizes(result, sizes[result] = shape);
}

LogicalResult ShapeAnalysis::setSizes(Value result, ValueRange dynamic) {
  return setSizes(result, llvm::map_to_vector(dynamic, [&](Value size) {
                    return getIndex(size);
                  }));
}

LogicalResult ShapeAnalysis::run() {
  if (function.isExternal())
    return success();
  for (Value argument : function.getArguments())
    if (isa<RankedTensorType>(argument.getType()) &&
        failed(checkSizes(argument, getSizes(argument))))
      return failure();
  WalkResult walk =
      function.walk([&](Operation *op) -> WalkResult { return visit(op); });
  return failure(walk.wasInterrupted());
}

LogicalResult ShapeAnalysis::visit(Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](LoopNestOpInterface nest) { return visitLoopNest(nest); })
      .Case([&](TransposeOp view) { return visitTranspose(view); })
      .Case([&](BroadcastOp view) { return visitBroadcast(view); })
      .Case([&](ReshapeOp view) { return visitReshape(view); })
      .Case([&](LaunchOp launch) { return visitLaunch(launch); })
      .Case([&](tensor::EmptyOp empty) {
        return setSizes(empty, ValueRange(empty.getDynamicSizes()));
      })
      .Default([&](Operation *) {
        visitIndexArithmetic(op);
        return success();
      });
}

LogicalResult ShapeAnalysis::visitLoopNest(LoopNestOpInterface op) {
  auto sizeOf = [&](OperandDim at) {
    return getSizes(op->getOperand(at.operand))[at.dim];
  };
  Extents loops;
  for (auto [loop, dims] : llvm::enumerate(getLoopFollowers(op))) {
    if (dims.empty()) {
      loops.push_back(constant(1));
      continue;
    }
    const OperandDim *known = llvm::find_if(
        dims, [&](OperandDim dim) { return getConstant(sizeOf(dim)); });
    OperandDim first = known == dims.end() ? dims.front() : *known;
    loops.push_back(sizeOf(first));
    for (OperandDim dim : dims)
      if (!requireEqual(op, loops.back(), sizeOf(dim)))
        return emitSizeMismatch(op, loop, first, *getConstant(loops.back()),
                                dim, *getConstant(sizeOf(dim)));
  }

  SmallVector<SmallVector<OperandDim>> followers = getLoopFollowers(op);
  SmallVector<AffineMap> maps = op.getLoopMaps();
  for (auto [result, map] : llvm::zip(
           op->getResults(), ArrayRef(maps).drop_front(op->getNumOperands()))) {
    Extents dynamic;
    for (auto [dim, size] : llvm::enumerate(getTensorType(result).getShape())) {
      if (map.getResult(dim) == 0)
        continue;
      unsigned loop = map.getDimPosition(dim);
      if (ShapedType::isDynamic(size)) {
        dynamic.push_back(loops[loop]);
        continue;
      }
      if (!followers[loop].empty() &&
          !requireEqual(op, loops[loop], constant(size)))
        return op->emitOpError()
               << op.getLoopName(loop) << " mismatch: dimension " << dim
               << " of the result is " << size << ", but should be "
               << *getConstant(loops[loop]);
      loops[loop] = constant(size);
    }
    if (failed(setSizes(result, dynamic)))
      return failure();
  }
  loopSizes[op] = loops;
  return success();
}

LogicalResult ShapeAnalysis::visitTranspose(TransposeOp op) {
  Extents shape = getSizes(op.getInput());
  Layout layout = getLayout(op.getInput());
  layout.strides = applyPermutation(layout.strides, op.getPermutation());
  sizes[op] = applyPermutation(shape, op.getPermutation());
  layouts[op] = layout;
  return success();
}

LogicalResult ShapeAnalysis::visitBroadcast(BroadcastOp op) {
  if (failed(setSizes(op, ValueRange(op.getSizes()))))
    return failure();
  Extents from = getSizes(op.getInput()), to = getSizes(op);
  Layout layout = getLayout(op.getInput());
  Extents strides(to.size(), constant(0));
  for (auto [source, dim] : llvm::enumerate(op.getDimensions())) {
    if (op.getInput().getType().getDimSize(source) == 1)
      continue;
    if (!requireEqual(op, from[source], to[dim]))
      return op.emitOpError()
             << "cannot stretch a size of " << *getConstant(from[source])
             << " to " << *getConstant(to[dim]);
    strides[dim] = layout.strides[source];
  }
  layouts[op] = {layout.buffer, strides, layout.align};
  return success();
}

LogicalResult ShapeAnalysis::visitReshape(ReshapeOp op) {
  if (failed(setSizes(op, ValueRange(op.getSizes()))))
    return failure();
  Extents from = getSizes(op.getInput()), to = getSizes(op);
  AffineExpr before = getVolume(from, op.getContext());
  AffineExpr after = getVolume(to, op.getContext());
  if (!requireEqual(op, before, after))
    return op.emitOpError() << "cannot reshape " << *getConstant(before)
                            << " elements to " << *getConstant(after);
  Layout layout = getLayout(op.getInput());
  std::optional<Extents> strides =
      isDense(op.getInput()) || after == 0
          ? getDenseStrides(to)
          : getReshapedStrides(from, layout.strides, to, op.getContext());
  if (strides)
    layouts[op] = {layout.buffer, *strides, layout.align};
  return success();
}

LogicalResult ShapeAnalysis::visitLaunch(LaunchOp op) {
  Extents values = llvm::map_to_vector(
      op.getSymbols(), [&](Value symbol) { return getIndex(symbol); });
  Extents dynamic =
      llvm::map_to_vector(op.getResultSizes().getResults(), [&](AffineExpr e) {
        return e.replaceSymbols(values);
      });
  ArrayRef<AffineExpr> rest = dynamic;
  for (Value result : op.getResults()) {
    if (failed(setSizes(result, rest)))
      return failure();
    rest = rest.drop_front(getTensorType(result).getNumDynamicDims());
  }
  return success();
}

void ShapeAnalysis::visitIndexArithmetic(Operation *op) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIndex())
    return;
  auto operand = [&](unsigned i) { return getIndex(op->getOperand(i)); };
  AffineExpr value;
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    std::optional<int64_t> index = dim.getConstantIndex();
    if (type && index && *index >= 0 && *index < type.getRank())
      value = getSizes(dim.getSource())[*index];
  } else if (isa<arith::AddIOp>(op)) {
    value = operand(0) + operand(1);
  } else if (isa<arith::SubIOp>(op)) {
    value = operand(0) - operand(1);
  } else if (isa<arith::MulIOp>(op)) {
    value = operand(0) * operand(1);
  } else if (isa<arith::DivUIOp, arith::DivSIOp>(op) && operand(1) != 0) {
    value = operand(0).floorDiv(operand(1));
  }
  if (value)
    indices[op->getResult(0)] = value;
}
