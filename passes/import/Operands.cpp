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

bool importing::isImportable(Value operand, AffineMap map) {
  if (!isImportable(operand.getType()) ||
      !map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  return llvm::all_of(
      llvm::zip(map.getResults(), getTensorType(operand).getShape()),
      [](auto dim) { return std::get<0>(dim) != 0 || std::get<1>(dim) == 1; });
}

Value importing::alignTo(ImplicitLocOpBuilder &builder, Value tensor,
                         AffineMap map, ArrayRef<unsigned> loops) {
  SmallVector<int64_t> permutation;
  SmallVector<OpFoldResult> shape;
  for (unsigned loop : loops) {
    std::optional<unsigned> dim =
        map.getResultPosition(builder.getAffineDimExpr(loop));
    shape.push_back(
        dim ? tensor::getMixedSize(builder, builder.getLoc(), tensor, *dim)
            : builder.getIndexAttr(1));
    if (dim)
      permutation.push_back(*dim);
  }
  for (auto [dim, expr] : llvm::enumerate(map.getResults()))
    if (expr == 0)
      permutation.push_back(dim);
  Value transposed = builder.createOrFold<TransposeOp>(tensor, permutation);
  if (map.getNumResults() == loops.size() && map.isProjectedPermutation())
    return transposed;
  return builder.createOrFold<ReshapeOp>(transposed, shape);
}

ArrayRef<unsigned> importing::dropImplied(ArrayRef<unsigned> loops,
                                          AffineMap map, size_t keep) {
  while (loops.size() > keep && !map.isFunctionOfDim(loops.front()))
    loops = loops.drop_front();
  return loops;
}

SmallVector<unsigned> importing::getLoops(AffineMap map) {
  return llvm::map_to_vector(map.getResults(), [](AffineExpr expr) {
    return cast<AffineDimExpr>(expr).getPosition();
  });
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
