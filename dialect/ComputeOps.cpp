//===- ComputeOps.cpp - Products, reductions and pointwise ops ------------===//

#include "dialect/Ops.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::bmm;

SmallVector<AffineExpr> bmm::broadcastIndices(ArrayRef<int64_t> shape,
                                              unsigned rank,
                                              MLIRContext *context) {
  SmallVector<AffineExpr> indices;
  for (auto [dim, size] : llvm::enumerate(shape))
    indices.push_back(
        size == 1 ? getAffineConstantExpr(0, context)
                  : getAffineDimExpr(rank - shape.size() + dim, context));
  return indices;
}

static LogicalResult verifyResultType(Operation *op, StringRef noun) {
  Type operand = getElementTypeOrSelf(op->getOperand(0));
  Type result = getElementTypeOrSelf(op->getResult(0));
  if (result != getSumType(operand) &&
      !(result == operand && isArithmeticFloat(operand)))
    return op->emitOpError() << "a " << noun << " of " << operand
                             << " cannot have the type " << result;
  return success();
}

LogicalResult bmm::verifyPrecision(Operation *op, Type factor,
                                   Precision precision) {
  if (precision != Precision::Full && !factor.isF32())
    return op->emitOpError() << "precision " << stringifyPrecision(precision)
                             << " applies to f32 factors, not " << factor;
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

LogicalResult bmm::verifyProductTypes(Operation *op, Precision precision) {
  Type lhs = getElementTypeOrSelf(op->getOperand(0)),
       rhs = getElementTypeOrSelf(op->getOperand(1));
  if (lhs != rhs && !(isFp8(lhs) && isFp8(rhs)))
    return op->emitOpError() << "factors must have one element type, but have "
                             << lhs << " and " << rhs;
  return failure(failed(verifyPrecision(op, lhs, precision)) ||
                 failed(verifyResultType(op, "product")));
}

static LogicalResult verifyMatmul(MatmulOpInterface op) {
  return failure(failed(verifyProductTypes(op, op.getPrecision())) ||
                 failed(verifyLoopNest(op)));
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
// ReduceOp
//===----------------------------------------------------------------------===//

SmallVector<AffineMap> ReduceOp::getLoopMaps() {
  unsigned rank = getType().getRank();
  auto order = llvm::to_vector(llvm::seq(rank));
  order.insert(order.begin() + getDimension(), rank);
  return {AffineMap::getPermutationMap(order, getContext()),
          AffineMap::getMultiDimIdentityMap(rank + 1, getContext())
              .dropResult(rank)};
}

LogicalResult ReduceOp::verify() {
  uint64_t rank = getInput().getType().getRank();
  if (getDimension() >= rank)
    return emitOpError() << getInput().getType() << " has no dimension "
                         << getDimensionAttr().getInt();
  if (uint64_t(getType().getRank()) != rank - 1)
    return emitOpError() << "result must have " << rank - 1 << " dimensions";
  if (failed(verifyResultType(*this, "reduction")))
    return failure();
  return verifyLoopNest(*this);
}

//===----------------------------------------------------------------------===//
// PointwiseOp
//===----------------------------------------------------------------------===//

/// The region may be yet to be verified.
static unsigned getIndexed(PointwiseOp op, OpOperand &input) {
  unsigned number = input.getOperandNumber();
  if (number >= op.getBody()->getNumArguments())
    return 0;
  return std::min<unsigned>(countIndexed(op.getBody()->getArgument(number)),
                            getTensorType(input.get()).getRank());
}

SmallVector<AffineMap> PointwiseOp::getLoopMaps() {
  MLIRContext *context = getContext();
  unsigned rank = getType().getRank();
  SmallVector<AffineMap> maps;
  for (OpOperand &input : getInputsMutable()) {
    unsigned indexed = getIndexed(*this, input);
    maps.push_back(getTableMap(
        rank, indexed,
        broadcastIndices(
            getTensorType(input.get()).getShape().drop_front(indexed), rank,
            context),
        context));
  }
  maps.push_back(AffineMap::getMultiDimIdentityMap(rank, context));
  return maps;
}

LogicalResult PointwiseOp::verify() {
  for (OpOperand &input : getInputsMutable())
    if (getTensorType(input.get()).getRank() - getIndexed(*this, input) >
        getType().getRank())
      return emitOpError() << "cannot broadcast " << input.get().getType()
                           << " to " << getType();
  return verifyLoopNest(*this);
}

LogicalResult PointwiseOp::verifyRegions() {
  SmallVector<Type> arguments;
  for (OpOperand &input : getInputsMutable())
    arguments.push_back(getArgumentType(getElementTypeOrSelf(input.get()),
                                        getIndexed(*this, input)));
  return verifyScalarRegion(getRegion(), arguments, getType().getElementType());
}

Value bmm::createPointwise(ImplicitLocOpBuilder &builder,
                           ArrayRef<int64_t> shape, ValueRange inputs,
                           function_ref<Value(ValueRange)> compute,
                           ArrayRef<unsigned> indexed) {
  SmallVector<Type> types = getElementTypes(inputs);
  for (auto [type, count] : llvm::zip(types, indexed))
    type = getArgumentType(type, count);
  Region region;
  Value element;
  {
    OpBuilder::InsertionGuard guard(builder);
    Block *body = builder.createBlock(
        &region, {}, types,
        SmallVector<Location>(types.size(), builder.getLoc()));
    element = compute(body->getArguments());
    YieldOp::create(builder, element);
  }
  auto op = PointwiseOp::create(
      builder, RankedTensorType::get(shape, element.getType()), inputs);
  op.getRegion().takeBody(region);
  return op;
}
