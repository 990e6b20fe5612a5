//===- ComputeOps.cpp - Products, pointwise and fused ops -----------------===//

#include "dialect/Ops.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace mlir::bmm;

/// The indices of a tensor of `shape` that is broadcast, as in NumPy, over the
/// first `rank` loops.
static SmallVector<AffineExpr>
broadcastIndices(ArrayRef<int64_t> shape, unsigned rank, MLIRContext *context) {
  SmallVector<AffineExpr> indices;
  for (auto [dim, size] : llvm::enumerate(shape))
    indices.push_back(
        size == 1 ? getAffineConstantExpr(0, context)
                  : getAffineDimExpr(rank - shape.size() + dim, context));
  return indices;
}

static SmallVector<Type> getElementTypes(ValueRange tensors) {
  return llvm::map_to_vector(
      tensors, [](Value tensor) { return getElementTypeOrSelf(tensor); });
}

static LogicalResult verifyFactors(Operation *op, Precision precision) {
  Type lhs = getElementTypeOrSelf(op->getOperand(0));
  Type rhs = getElementTypeOrSelf(op->getOperand(1));
  if (lhs != rhs)
    return op->emitOpError() << "factors must have one element type, but have "
                             << lhs << " and " << rhs;
  if (precision != Precision::Full && !lhs.isF32())
    return op->emitOpError() << "precision " << stringifyPrecision(precision)
                             << " applies to f32 factors, not " << lhs;
  return success();
}

//===----------------------------------------------------------------------===//
// MatmulOp and BatchMatmulOp
//===----------------------------------------------------------------------===//

static SmallVector<AffineMap> getMatmulMaps(MatmulOpInterface op) {
  MLIRContext *context = op->getContext();
  unsigned batchRank = getTensorType(op->getResult(0)).getRank() - 2;
  auto factorMap = [&](Value factor, unsigned row, unsigned column,
                       bool transposed) {
    SmallVector<AffineExpr> indices = broadcastIndices(
        getTensorType(factor).getShape().drop_back(2), batchRank, context);
    indices.push_back(getAffineDimExpr(transposed ? column : row, context));
    indices.push_back(getAffineDimExpr(transposed ? row : column, context));
    return AffineMap::get(batchRank + 3, 0, indices, context);
  };
  unsigned m = batchRank, n = m + 1, k = m + 2;
  return {factorMap(op.getLhs(), m, k, op.getTransposeLhs()),
          factorMap(op.getRhs(), k, n, op.getTransposeRhs()),
          AffineMap::getMultiDimIdentityMap(k + 1, context).dropResult(k)};
}

static StringRef getMatmulLoopName(Operation *op, unsigned loop) {
  int64_t fromK = getTensorType(op->getResult(0)).getRank() - loop;
  return fromK == 0 ? "K" : fromK == 1 ? "N" : fromK == 2 ? "M" : "batch";
}

static LogicalResult verifyMatmul(MatmulOpInterface op) {
  if (failed(verifyFactors(op, op.getPrecision())))
    return failure();
  Type factor = getElementTypeOrSelf(op.getLhs());
  Type result = getElementTypeOrSelf(op->getResult(0));
  if (result != factor && result != getSumType(factor))
    return op->emitOpError()
           << "a product of " << factor << " cannot have the type " << result;
  return verifyLoopNest(op);
}

SmallVector<AffineMap> MatmulOp::getLoopMaps() { return getMatmulMaps(*this); }

StringRef MatmulOp::getLoopName(unsigned loop) {
  return getMatmulLoopName(*this, loop);
}

LogicalResult MatmulOp::verify() {
  for (Value matrix : {getLhs(), getRhs(), getResult()})
    if (getTensorType(matrix).getRank() != 2)
      return emitOpError() << "works on matrices, not " << matrix.getType()
                           << "; bmm.batch_matmul takes batches";
  return verifyMatmul(*this);
}

SmallVector<AffineMap> BatchMatmulOp::getLoopMaps() {
  return getMatmulMaps(*this);
}

StringRef BatchMatmulOp::getLoopName(unsigned loop) {
  return getMatmulLoopName(*this, loop);
}

LogicalResult BatchMatmulOp::verify() {
  int64_t lhsRank = getLhs().getType().getRank();
  int64_t rhsRank = getRhs().getType().getRank();
  if (std::min(lhsRank, rhsRank) < 2)
    return emitOpError("factors must have at least 2 dimensions");
  if (getType().getRank() != std::max(lhsRank, rhsRank))
    return emitOpError() << "result must have " << std::max(lhsRank, rhsRank)
                         << " dimensions";
  return verifyMatmul(*this);
}

Value bmm::createMatmul(OpBuilder &builder, Location loc, RankedTensorType type,
                        Value lhs, Value rhs, bool transposeLhs,
                        bool transposeRhs, Precision precision) {
  if (type.getRank() == 2)
    return MatmulOp::create(builder, loc, type, lhs, rhs, transposeLhs,
                            transposeRhs, precision);
  return BatchMatmulOp::create(builder, loc, type, lhs, rhs, transposeLhs,
                               transposeRhs, precision);
}

//===----------------------------------------------------------------------===//
// PointwiseOp
//===----------------------------------------------------------------------===//

SmallVector<AffineMap> PointwiseOp::getLoopMaps() {
  MLIRContext *context = getContext();
  unsigned rank = getType().getRank();
  SmallVector<AffineMap> maps;
  for (Value input : getInputs())
    maps.push_back(AffineMap::get(
        rank, 0,
        broadcastIndices(getTensorType(input).getShape(), rank, context),
        context));
  maps.push_back(AffineMap::getMultiDimIdentityMap(rank, context));
  return maps;
}

LogicalResult PointwiseOp::verify() {
  for (Value input : getInputs())
    if (getTensorType(input).getRank() > getType().getRank())
      return emitOpError() << "cannot broadcast " << input.getType() << " to "
                           << getType();
  return verifyLoopNest(*this);
}

LogicalResult PointwiseOp::verifyRegions() {
  return verifyScalarRegion(*this, getElementTypes(getInputs()),
                            getType().getElementType());
}

//===----------------------------------------------------------------------===//
// FusedOp
//===----------------------------------------------------------------------===//

SmallVector<AffineMap> FusedOp::getLoopMaps() {
  return llvm::to_vector(getMaps().getAsValueRange<AffineMapAttr>());
}

/// The loops that `map` follows, if it is a fit map for `tensor`.
static FailureOr<llvm::SmallBitVector>
getFollowedLoops(FusedOp op, Value tensor, AffineMap map, unsigned loops) {
  RankedTensorType type = getTensorType(tensor);
  auto emitError = [&] {
    return op.emitOpError()
           << "map " << AffineMapAttr::get(map) << " of " << type << " must ";
  };
  if (map.getNumDims() != loops || map.getNumSymbols() != 0 ||
      map.getNumResults() != type.getRank())
    return emitError() << "take " << loops << " loops to " << type.getRank()
                       << " indices";
  llvm::SmallBitVector followed(loops);
  for (auto [expr, size] : llvm::zip(map.getResults(), type.getShape())) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    if (loop && !followed[loop.getPosition()])
      followed.set(loop.getPosition());
    else if (expr != 0 || size != 1)
      return emitError() << "index each dimension by a loop of its own, or "
                            "by 0 if its size is 1";
  }
  return followed;
}

LogicalResult FusedOp::verify() {
  unsigned factors = getFactors().size();
  if (factors != 0 && factors != 2)
    return emitOpError("a product has two factors");
  if (factors && failed(verifyFactors(*this, getPrecision())))
    return failure();
  if (getNumResults() == 0)
    return emitOpError("needs a result");
  auto tensors = llvm::to_vector_of<Value>(getOperands());
  llvm::append_range(tensors, getResults());
  SmallVector<AffineMap> maps = getLoopMaps();
  if (maps.size() != tensors.size())
    return emitOpError() << "needs " << tensors.size()
                         << " maps, one for each operand and result";

  SmallVector<llvm::SmallBitVector> followed;
  for (auto [tensor, map] : llvm::zip(tensors, maps)) {
    auto loops = getFollowedLoops(*this, tensor, map, maps[0].getNumDims());
    if (failed(loops))
      return failure();
    followed.push_back(*loops);
  }
  if (!llvm::all_equal(ArrayRef(followed).take_back(getNumResults())))
    return emitOpError("all results must follow the same loops");
  llvm::SmallBitVector summed = ~followed.back();
  if (summed.count() > factors / 2)
    return emitOpError("only the one loop that a product is summed over may "
                       "be missing from the results");
  for (unsigned operand = 0; operand < getNumOperands(); ++operand)
    if (summed.any() &&
        followed[operand].anyCommon(summed) != (operand < factors))
      return emitOpError(
          "both factors, and no input, must follow the summed loop");
  return verifyLoopNest(*this);
}

LogicalResult FusedOp::verifyRegions() {
  SmallVector<Type> arguments = getElementTypes(getInputs());
  if (!getFactors().empty())
    arguments.insert(arguments.begin(),
                     getSumType(getElementTypeOrSelf(getFactors()[0])));
  return verifyScalarRegion(*this, arguments, getElementTypes(getResults()));
}

FusedOp bmm::createCopy(OpBuilder &builder, Location loc, Value input) {
  RankedTensorType type = getTensorType(input);
  AffineMap identity = builder.getMultiDimIdentityMap(type.getRank());
  auto copy =
      FusedOp::create(builder, loc, type, ValueRange(), input,
                      builder.getAffineMapArrayAttr({identity, identity}),
                      Precision::Full, ScheduleAttr());
  OpBuilder::InsertionGuard guard(builder);
  Block *body =
      builder.createBlock(&copy.getRegion(), {}, type.getElementType(), loc);
  YieldOp::create(builder, loc, body->getArguments());
  return copy;
}
