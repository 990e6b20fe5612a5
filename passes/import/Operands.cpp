//===- Operands.cpp - From indexing maps to views -------------------------===//

#include "passes/import/Operands.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"

using namespace mlir;
using namespace mlir::bmm;

bool importing::isImportable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         isScalarType(tensor.getElementType());
}

bool importing::isImportable(OpOperand &operand, AffineMap map) {
  if (!isImportable(operand.get().getType()) || map.getNumSymbols())
    return false;
  bool isResult =
      cast<linalg::LinalgOp>(operand.getOwner()).isDpsInit(&operand);
  for (auto [index, size] :
       llvm::zip(map.getResults(), getTensorType(operand.get()).getShape()))
    if (isa<AffineConstantExpr>(index)
            ? isResult && (index != 0 || size != 1)
            : !isa<AffineDimExpr>(index) ||
                  llvm::count(map.getResults(), index) > 1)
      return false;
  return true;
}

Value importing::cut(ImplicitLocOpBuilder &builder, Value tensor,
                     ArrayRef<int64_t> offsets, ArrayRef<OpFoldResult> sizes) {
  RankedTensorType type = getTensorType(tensor);
  if (llvm::all_of(llvm::zip(offsets, sizes, type.getShape()), [](auto dim) {
        auto [offset, size, whole] = dim;
        return !size || (!offset && getConstantIntValue(size) == whole);
      }))
    return tensor;
  SmallVector<OpFoldResult> all(sizes);
  for (auto [dim, size] : llvm::enumerate(all))
    if (!size)
      size = tensor::getMixedSize(builder, builder.getLoc(), tensor, dim);
  auto [shape, dynamic] = decomposeMixedValues(all);
  return SliceOp::create(builder, type.clone(shape), tensor, ValueRange(),
                         offsets, SmallVector<int64_t>(type.getRank(), 1),
                         dynamic);
}

Value importing::alignTo(ImplicitLocOpBuilder &builder, Value tensor,
                         AffineMap map, ArrayRef<unsigned> loops) {
  SmallVector<int64_t> offsets(map.getNumResults()), indexed, fixed;
  SmallVector<OpFoldResult> sizes(map.getNumResults()), shape;
  for (auto [dim, index] : llvm::enumerate(map.getResults())) {
    if (isa<AffineSymbolExpr>(index))
      indexed.push_back(int64_t(dim));
    if (auto constant = dyn_cast<AffineConstantExpr>(index)) {
      fixed.push_back(int64_t(dim));
      offsets[dim] = constant.getValue();
      sizes[dim] = builder.getIndexAttr(1);
    }
  }
  tensor = cut(builder, tensor, offsets, sizes);

  SmallVector<int64_t> permutation;
  auto take = [&](int64_t dim) {
    permutation.push_back(dim);
    shape.push_back(
        tensor::getMixedSize(builder, builder.getLoc(), tensor, dim));
  };
  llvm::for_each(indexed, take);
  for (unsigned loop : loops) {
    if (std::optional<unsigned> dim =
            map.getResultPosition(builder.getAffineDimExpr(loop)))
      take(*dim);
    else
      shape.push_back(builder.getIndexAttr(1));
  }
  permutation.append(fixed);
  Value transposed = builder.createOrFold<TransposeOp>(tensor, permutation);
  if (fixed.empty() && permutation.size() == shape.size())
    return transposed;
  return builder.createOrFold<ReshapeOp>(transposed, shape);
}

ArrayRef<unsigned> importing::dropImplied(ArrayRef<unsigned> loops,
                                          AffineMap map) {
  return loops.drop_until(
      [&](unsigned loop) { return map.isFunctionOfDim(loop); });
}

SmallVector<unsigned> importing::getLoops(AffineMap map) {
  SmallVector<unsigned> loops;
  for (AffineExpr index : map.getResults())
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      loops.push_back(loop.getPosition());
  return loops;
}

OpFoldResult importing::getLoopSize(ImplicitLocOpBuilder &builder,
                                    linalg::LinalgOp op, unsigned loop) {
  for (auto [operand, map] :
       llvm::zip(op->getOperands(), op.getIndexingMapsArray()))
    if (std::optional<unsigned> dim =
            map.getResultPosition(builder.getAffineDimExpr(loop)))
      return tensor::getMixedSize(builder, builder.getLoc(), operand, *dim);
  llvm_unreachable("linalg verifies that the operands give each loop's size");
}

Value importing::mergeDims(ImplicitLocOpBuilder &builder, Value tensor,
                           size_t first, size_t count) {
  if (count == 1)
    return tensor;
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(builder, builder.getLoc(), tensor);
  shape[first] = multiply(builder, ArrayRef(shape).slice(first, count));
  shape.erase(&shape[first] + 1, &shape[first] + count);
  return ReshapeOp::create(builder, tensor, shape);
}

SmallVector<int64_t> importing::getBroadcastShape(ValueRange tensors) {
  SmallVector<int64_t> shape(getTensorType(tensors[0]).getShape());
  for (Value tensor : tensors)
    for (auto [size, own] : llvm::zip(shape, getTensorType(tensor).getShape()))
      size = size == 1 ? own : size;
  return shape;
}

OpFoldResult importing::multiply(ImplicitLocOpBuilder &builder,
                                 ArrayRef<OpFoldResult> sizes) {
  Value product = arith::ConstantIndexOp::create(builder, 1);
  for (Value size :
       getValueOrCreateConstantIndexOp(builder, builder.getLoc(), sizes))
    product = builder.createOrFold<arith::MulIOp>(product, size);
  return getAsOpFoldResult(product);
}

Value importing::reshapeLike(ImplicitLocOpBuilder &builder, Value tensor,
                             Value like) {
  if (tensor.getType() == like.getType())
    return tensor;
  return ReshapeOp::create(
      builder, tensor, tensor::getMixedSizes(builder, builder.getLoc(), like));
}

Value importing::broadcastLike(ImplicitLocOpBuilder &builder, Value tensor,
                               ArrayRef<int64_t> dims, Value like) {
  return builder.createOrFold<BroadcastOp>(
      getTensorType(like).clone(getTensorType(tensor).getElementType()), tensor,
      dims, tensor::createDynamicDimValues(builder, builder.getLoc(), like));
}
