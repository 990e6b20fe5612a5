//===- ViewOps.cpp - Transpose, broadcast and reshape ---------------------===//

#include "dialect/Ops.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

std::optional<MutableOperandRange> bmm::getSizeOperands(Operation *op) {
  using Result = std::optional<MutableOperandRange>;
  return TypeSwitch<Operation *, Result>(op)
      .Case<BroadcastOp, ReshapeOp, SliceOp, IotaOp, AllocateOp>(
          [](auto sized) { return sized.getSizesMutable(); })
      .Case(
          [](tensor::EmptyOp empty) { return empty.getDynamicSizesMutable(); })
      .Default([](Operation *) { return Result(); });
}

LogicalResult bmm::verifySizeOperands(Operation *op) {
  size_t dynamic = getTensorType(op->getResult(0)).getNumDynamicDims();
  if (getSizeOperands(op)->size() != dynamic)
    return op->emitOpError()
           << "needs " << dynamic << " sizes, one for each ? of the result";
  return success();
}

/// Whether `dims` are distinct dimensions of a tensor of rank `rank`.
static bool areDistinctDims(ArrayRef<int64_t> dims, int64_t rank) {
  llvm::SmallDenseSet<int64_t> seen;
  return llvm::all_of(dims, [&](int64_t dim) {
    return dim >= 0 && dim < rank && seen.insert(dim).second;
  });
}

//===----------------------------------------------------------------------===//
// TransposeOp
//===----------------------------------------------------------------------===//

void TransposeOp::build(OpBuilder &builder, OperationState &state, Value input,
                        ArrayRef<int64_t> permutation) {
  RankedTensorType type = getTensorType(input);
  build(builder, state,
        type.clone(applyPermutation(type.getShape(), permutation)), input,
        permutation);
}

LogicalResult TransposeOp::verify() {
  RankedTensorType input = getInput().getType();
  if (std::ssize(getPermutation()) != input.getRank() ||
      !areDistinctDims(getPermutation(), input.getRank()))
    return emitOpError() << "needs a permutation of " << input.getRank()
                         << " dimensions";
  Type expected =
      input.clone(applyPermutation(input.getShape(), getPermutation()));
  if (getType() != expected)
    return emitOpError() << "result must be " << expected;
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor) {
  if (isIdentityPermutation(getPermutation()))
    return getInput();
  auto inner = getInput().getDefiningOp<TransposeOp>();
  if (!inner)
    return {};
  setPermutation(applyPermutation(inner.getPermutation(), getPermutation()));
  getInputMutable().assign(inner.getInput());
  return getResult();
}

//===----------------------------------------------------------------------===//
// BroadcastOp
//===----------------------------------------------------------------------===//

LogicalResult BroadcastOp::verify() {
  RankedTensorType input = getInput().getType();
  if (std::ssize(getDimensions()) != input.getRank() ||
      !areDistinctDims(getDimensions(), getType().getRank()))
    return emitOpError() << "needs " << input.getRank()
                         << " distinct dimensions of the result";
  for (auto [size, dim] : llvm::zip(input.getShape(), getDimensions()))
    if (size != 1 && size != getType().getDimSize(dim))
      return emitOpError() << "cannot broadcast " << input << " to "
                           << getType() << ": dimension " << dim << " differs";
  return verifySizeOperands(*this);
}

OpFoldResult BroadcastOp::fold(FoldAdaptor) {
  if (getInput().getType() == getType() &&
      isIdentityPermutation(getDimensions()))
    return getInput();
  return {};
}

//===----------------------------------------------------------------------===//
// ReshapeOp
//===----------------------------------------------------------------------===//

void ReshapeOp::build(OpBuilder &builder, OperationState &state, Value input,
                      ArrayRef<OpFoldResult> shape) {
  auto [staticSizes, dynamicSizes] = decomposeMixedValues(shape);
  build(builder, state, getTensorType(input).clone(staticSizes), input,
        dynamicSizes);
}

LogicalResult ReshapeOp::verify() {
  auto count = [](RankedTensorType type) {
    uint64_t elements = 1;
    for (uint64_t size : type.getShape())
      elements = llvm::SaturatingMultiply(elements, size);
    return elements;
  };
  RankedTensorType input = getInput().getType();
  if (input.hasStaticShape() && getType().hasStaticShape() &&
      count(input) != count(getType()))
    return emitOpError() << "cannot reshape " << input << " to " << getType();
  return verifySizeOperands(*this);
}

OpFoldResult ReshapeOp::fold(FoldAdaptor) {
  // With one ?, the element count leaves no other shape of that type.
  if (getInput().getType() == getType() && getSizes().size() <= 1 &&
      !llvm::is_contained(getType().getShape(), 0))
    return getInput();
  auto inner = getInput().getDefiningOp<ReshapeOp>();
  if (!inner)
    return {};
  getInputMutable().assign(inner.getInput());
  return getResult();
}

void bmm::eraseUnusedViews(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isView(&op) && op.use_empty())
      op.erase();
}
