//===- IndexingOps.cpp - Slices, tables and destinations ------------------===//

#include "dialect/Ops.h"

using namespace mlir;
using namespace mlir::bmm;

LogicalResult IotaOp::verify() { return verifySizeOperands(*this); }

//===----------------------------------------------------------------------===//
// SliceOp, InsertOp and ConcatOp
//===----------------------------------------------------------------------===//

template <typename Op>
static LogicalResult verifyWindow(Op op, RankedTensorType part,
                                  RankedTensorType whole) {
  size_t rank = whole.getRank();
  if (size_t(part.getRank()) != rank || op.getStaticOffsets().size() != rank ||
      op.getSteps().size() != rank ||
      size_t(llvm::count_if(op.getStaticOffsets(), ShapedType::isDynamic)) !=
          op.getOffsets().size())
    return op.emitOpError() << "needs a size, an offset and a step for each of "
                            << rank << " dimensions";
  for (auto [dim, offset, step, size, extent] :
       llvm::enumerate(op.getStaticOffsets(), op.getSteps(), part.getShape(),
                       whole.getShape())) {
    if (step == 0 || !llvm::isInt<48>(step) ||
        (ShapedType::isStatic(offset) && !llvm::isInt<48>(offset)))
      return op.emitOpError(
          "steps must not be 0, and they and the offsets must "
          "fit in 48 bits");
    if (size <= 0 || ShapedType::isDynamic(offset) ||
        ShapedType::isDynamic(extent))
      continue;
    double last = double(offset) + double(size - 1) * double(step);
    if (offset < 0 || offset >= extent || last < 0 || last >= double(extent))
      return op.emitOpError()
             << "reaches outside dimension " << dim << " of " << whole;
  }
  return success();
}

template <typename Op>
static bool takesAll(Op op, RankedTensorType part) {
  return part == op.getType() && part.hasStaticShape() &&
         llvm::all_of(llvm::zip(part.getShape(), op.getSteps()),
                      [](auto dim) {
                        return std::get<0>(dim) <= 1 || std::get<1>(dim) == 1;
                      }) &&
         op.getOffsets().empty();
}

LogicalResult SliceOp::verify() {
  return failure(failed(verifyWindow(*this, getType(), getInput().getType())) ||
                 failed(verifySizeOperands(*this)));
}

OpFoldResult SliceOp::fold(FoldAdaptor) {
  return takesAll(*this, getInput().getType()) ? getInput() : Value();
}

LogicalResult InsertOp::verify() {
  return verifyWindow(*this, getUpdate().getType(), getType());
}

OpFoldResult InsertOp::fold(FoldAdaptor) {
  if (llvm::is_contained(getUpdate().getType().getShape(), 0))
    return getDest();
  return takesAll(*this, getUpdate().getType()) ? getUpdate() : Value();
}

LogicalResult ConcatOp::verify() {
  RankedTensorType type = getType();
  if (getParts().empty() || getDimension() >= uint64_t(type.getRank()))
    return emitOpError() << "needs parts, and a dimension of " << type;
  SmallVector<int64_t> shape(type.getShape());
  shape[getDimension()] = ShapedType::kDynamic;
  auto length = SaturatedInteger::wrap(0);
  for (Value part : getParts()) {
    if (failed(verifyCompatibleShape(getTensorType(part).getShape(), shape)))
      return emitOpError() << part.getType() << " is no part of " << type;
    length = length + SaturatedInteger::wrap(
                          getTensorType(part).getDimSize(getDimension()));
  }
  if (failed(verifyCompatibleDims(
          {length.asInteger(), type.getDimSize(getDimension())})))
    return emitOpError() << "its parts have the length " << length.asInteger();
  return success();
}

OpFoldResult ConcatOp::fold(FoldAdaptor) {
  auto parts = llvm::filter_to_vector(getParts(), [&](Value part) {
    return getTensorType(part).getDimSize(getDimension()) != 0;
  });
  if (parts.size() == 1 && parts[0].getType() == getType())
    return parts[0];
  if (parts.empty() || parts.size() == getParts().size())
    return {};
  getPartsMutable().assign(parts);
  return getResult();
}

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

AffineMap bmm::getTableMap(unsigned loops, unsigned indexed,
                           ArrayRef<AffineExpr> rest, MLIRContext *context) {
  SmallVector<AffineExpr> indices(indexed);
  bindSymbolsList(context, MutableArrayRef(indices));
  llvm::append_range(indices, rest);
  return AffineMap::get(loops, indexed, indices, context);
}

bool bmm::isTable(OpOperand &operand) {
  unsigned number = operand.getOperandNumber();
  if (auto pointwise = dyn_cast<PointwiseOp>(operand.getOwner()))
    return countIndexed(pointwise.getBody()->getArgument(number));
  auto nest = dyn_cast<LoopNestOpInterface>(operand.getOwner());
  return nest && nest.getLoopMaps()[number].getNumSymbols();
}

template <typename Op>
static LogicalResult verifyIndices(Op op) {
  if (op.getIndices().size() != countIndexed(op.getTable()))
    return op.emitOpError("needs an index for each dimension of its table");
  return success();
}

static LogicalResult verifyAddition(Operation *op, bool adds, Type element) {
  if (adds && (isFp8(element) || element.isInteger(1)))
    return op->emitOpError() << "cannot add values of " << element;
  return success();
}

LogicalResult LookupOp::verify() {
  if (!isa_and_nonnull<BMMDialect>(
          getOperation()->getParentOp()->getDialect()) &&
      getOperation()->getParentOp()->getName().getDialectNamespace() != "tile")
    return emitOpError("must stand in a scalar region");
  if (isFp8(getType()) && getFallback())
    return emitOpError("has no fallback for 8-bit floats");
  return verifyIndices(*this);
}

LogicalResult UpdateOp::verify() {
  Operation *next = (*this)->getNextNode();
  if (!isa<BlockArgument>(getTable()) || !getTable().hasOneUse() ||
      !isa_and_nonnull<YieldOp>(next) || next->getNumOperands() != 1 ||
      next->getOperand(0) != getResult() ||
      !(*this)->getBlock()->getOps<AcrossOp>().empty())
    return emitOpError(
        "must be the one use of its table, and end a region that "
        "yields and reduces nothing else");
  if (TypedAttr start = getAfreshAttr();
      start && (!isa<IntegerAttr, FloatAttr>(start) ||
                start.getType() != getValue().getType()))
    return emitOpError("must start afresh from a number of its table's type");
  return failure(failed(verifyIndices(*this)) ||
                 failed(verifyAddition(*this, getAdd(), getValue().getType())));
}

/// The loops are those of the result, and then the one that is kept in order.
SmallVector<AffineMap> ScatterOp::getLoopMaps() {
  MLIRContext *context = getContext();
  unsigned rank = getUpdates().getType().getRank();
  SmallVector<AffineExpr> loops(rank);
  bindDimsList(context, MutableArrayRef(loops));
  AffineMap table = getTableMap(rank, getIndices().size(),
                                ArrayRef(loops).drop_back(), context);
  std::rotate(loops.begin(), loops.end() - 1, loops.end());
  SmallVector<AffineMap> maps = {AffineMap::get(rank, 0, loops, context),
                                 table};
  for (Value index : getIndices())
    maps.push_back(
        AffineMap::get(
            rank, 0,
            broadcastIndices(getTensorType(index).getShape(), rank, context),
            context)
            .compose(maps[0]));
  maps.push_back(table);
  return maps;
}

LogicalResult ScatterOp::verify() {
  int64_t rank = getUpdates().getType().getRank();
  if (getIndices().empty() || rank == 0 ||
      getType().getRank() != std::ssize(getIndices()) + rank - 1)
    return emitOpError("needs indices, and updates with one dimension in place "
                       "of those that are indexed");
  for (Value index : getIndices())
    if (getTensorType(index).getRank() > rank)
      return emitOpError() << "cannot broadcast " << index.getType() << " to "
                           << getUpdates().getType();
  return failure(
      failed(verifyAddition(*this, getAdd(), getType().getElementType())) ||
      failed(verifyLoopNest(*this)));
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

LogicalResult AllocateOp::verify() { return verifySizeOperands(*this); }

LogicalResult PlaceOp::verify() {
  if (!isa_and_nonnull<FusedOp, LaunchOp, tensor::EmptyOp>(
          getValue().getDefiningOp()) ||
      !getValue().hasOneUse())
    return emitOpError("must be the one use of a kernel's result");
  if (getMemory().getType().getElementType() != getType().getElementType() ||
      failed(verifyCompatibleShape(getMemory().getType(), getType())))
    return emitOpError() << getType() << " does not fit in "
                         << getMemory().getType();
  return success();
}

AllocateOp PlaceOp::getOwnBuffer() {
  Value memory = getMemory();
  while (memory.hasOneUse() && isa_and_nonnull<TransposeOp, ReshapeOp, SliceOp>(
                                   memory.getDefiningOp()))
    memory = memory.getDefiningOp()->getOperand(0);
  return memory.hasOneUse() ? memory.getDefiningOp<AllocateOp>() : nullptr;
}

OpFoldResult PlaceOp::fold(FoldAdaptor) {
  auto fused = getValue().getDefiningOp<FusedOp>();
  return fused && (fused.getUpdated() || !getOwnBuffer()) ? getValue()
                                                          : Value();
}
