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

static LogicalResult verifyResultType(Operation *op, StringRef noun) {
  Type operand = getElementTypeOrSelf(op->getOperand(0));
  Type result = getElementTypeOrSelf(op->getResult(0));
  if (result != operand && result != getSumType(operand))
    return op->emitOpError() << "a " << noun << " of " << operand
                             << " cannot have the type " << result;
  return success();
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
  if (failed(verifyFactors(op, op.getPrecision())) ||
      failed(verifyResultType(op, "product")))
    return failure();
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
  if (factors > 2)
    return emitOpError("a product has at most two factors");
  if (factors == 2 && failed(verifyFactors(*this, getPrecision())))
    return failure();
  if (factors != 2 && getPrecision() != Precision::Full)
    return emitOpError("only a product of two factors has a precision");
  if (factors != 1 && getCombiner() != Combiner::Add)
    return emitOpError("only a lone factor can be reduced by max or min");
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
  for (unsigned input = factors; input < getNumOperands(); ++input)
    if (followed[input].anyCommon(summed))
      return emitOpError("no input may follow a summed loop");
  // The sets of factors that follow the summed loops, as bit masks.
  llvm::SmallDenseSet<unsigned> sets = {0};
  for (unsigned loop : summed.set_bits()) {
    unsigned set = 0;
    for (unsigned factor = 0; factor < factors; ++factor)
      set |= unsigned(followed[factor][loop]) << factor;
    if (!sets.insert(set).second)
      return emitOpError(
          "the results may lack one loop that all factors follow, "
          "and one of each factor's own");
    if (factors != 2 || set == 3)
      continue;
    int64_t terms = getTensorType(getOperand(set - 1))
                        .getDimSize(*maps[set - 1].getResultPosition(
                            getAffineDimExpr(loop, getContext())));
    if (terms < 1 || terms > kMaxTerms)
      return emitOpError()
             << "a factor's own loop must have a static size from 1 to "
             << kMaxTerms;
  }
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
