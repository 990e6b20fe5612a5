//===- Windows.cpp - Importing slices, concat and pad ---------------------===//

#include "passes/import/Structured.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;

template <typename Op>
static bool hasKnownSteps(Op op) {
  return op.getStrides().empty() &&
         !llvm::is_contained(op.getStaticStrides(), 0);
}

/// `tensor`, with or without the dimensions of size 1 that a slice may drop.
static Value giveType(ImplicitLocOpBuilder &b, Value tensor, Type type,
                      ValueRange sizes) {
  return tensor.getType() == type ? tensor
                                  : ReshapeOp::create(b, type, tensor, sizes);
}

static Value importSlice(ImplicitLocOpBuilder &b, tensor::ExtractSliceOp op) {
  if (!hasKnownSteps(op))
    return {};
  Value slice =
      SliceOp::create(b, op.getType().clone(op.getStaticSizes()),
                      op.getSource(), op.getOffsets(), op.getStaticOffsets(),
                      op.getStaticStrides(), op.getSizes());
  return giveType(b, slice, op.getType(), op.getSizes());
}

static Value importInsert(ImplicitLocOpBuilder &b, tensor::InsertSliceOp op) {
  if (!hasKnownSteps(op))
    return {};
  Value update =
      giveType(b, op.getSource(), op.getType().clone(op.getStaticSizes()),
               op.getSizes());
  return InsertOp::create(b, op.getType(), update, op.getDest(),
                          op.getOffsets(), op.getStaticOffsets(),
                          op.getStaticStrides());
}

static Value importConcat(ImplicitLocOpBuilder &b, tensor::ConcatOp op) {
  // Its parts may say more or less of a size than its result does.
  for (Value part : op.getInputs())
    for (auto [dim, size, whole] : llvm::enumerate(
             getTensorType(part).getShape(), op.getType().getShape()))
      if (dim != op.getDim() && size != whole)
        return {};
  return ConcatOp::create(b, op.getType(), op.getInputs(), op.getDim());
}

static Value importPad(ImplicitLocOpBuilder &b, tensor::PadOp op) {
  Value fill = op.getConstantPaddingValue();
  if (!fill || findObstacle({}, fill))
    return {};
  SmallVector<int64_t> dims;
  SmallVector<OpFoldResult> widths;
  for (auto [dim, low, high] :
       llvm::enumerate(op.getMixedLowPad(), op.getMixedHighPad()))
    if (!isZeroInteger(low) || !isZeroInteger(high)) {
      dims.push_back(int64_t(dim));
      widths.append({low, high});
    }
  Value element = tabulate(b, {}, fill, {});
  return CompositeOp::create(
             b, op.getType(), "pad", ValueRange{op.getSource(), element}, dims,
             ArrayRef<double>(),
             getValueOrCreateConstantIndexOp(b, b.getLoc(), widths))
      .getResult(0);
}

Value importing::importWindow(ImplicitLocOpBuilder &b, Operation *op) {
  if (op->getNumResults() != 1 || !isImportable(op->getResult(0).getType()))
    return {};
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](tensor::ExtractSliceOp slice) { return importSlice(b, slice); })
      .Case(
          [&](tensor::InsertSliceOp insert) { return importInsert(b, insert); })
      .Case([&](tensor::ConcatOp concat) { return importConcat(b, concat); })
      .Case([&](tensor::PadOp pad) { return importPad(b, pad); })
      .Default([](Operation *) { return Value(); });
}
