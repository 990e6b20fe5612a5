//===- Memory.cpp - Who reads and writes each buffer ----------------------===//

#include "passes/bufferize/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

void Memory::add(Value tensor) {
  if (isa<RankedTensorType>(tensor.getType()))
    tensors[shapes.getLayout(tensor).buffer].push_back(tensor);
}

bool Memory::isWritable(Value tensor) {
  Layout layout = shapes.getLayout(tensor);
  for (auto [size, stride] : llvm::zip(shapes.getSizes(tensor), layout.strides))
    if (size != 1 && stride == 0)
      return false;
  auto argument = dyn_cast<BlockArgument>(layout.buffer);
  if (!argument)
    return isa<FusedOp, AllocateOp>(layout.buffer.getDefiningOp());
  return getTiedResult(argument) &&
         !cast<func::FuncOp>(argument.getOwner()->getParentOp())
              .getArgAttr(argument.getArgNumber(), BMMDialect::kOverlaps);
}

SmallVector<OpOperand *> Memory::getUses(Value buffer) {
  SmallVector<OpOperand *> uses;
  for (Value tensor : tensors.lookup(buffer))
    for (OpOperand &use : tensor.getUses())
      if (!isa<tensor::DimOp>(use.getOwner()))
        uses.push_back(&use);
  return uses;
}

bool Memory::replaces(InsertOp insert, Value tensor) {
  // What it leaves of a broadcast may lie in the same place.
  if (!isWritable(insert.getDest()))
    return false;
  Extents sizes = shapes.getSizes(insert.getUpdate());
  Layout window = shapes.getWindow(insert);
  // A view, and an update in place, lie within what they were made from.
  while (shapes.getSizes(tensor) != sizes ||
         !ShapeAnalysis::coincide(shapes.getLayout(tensor), window, sizes)) {
    Operation *op = tensor.getDefiningOp();
    if (isa_and_nonnull<PlaceOp, InsertOp>(op))
      tensor = op->getOperand(1);
    else if (isView(op))
      tensor = op->getOperand(0);
    else
      return false;
  }
  return true;
}

/// Whether `use` is by `op`, or stands after it.
static bool isFrom(OpOperand *use, Operation *op) {
  return !op->getBlock()
              ->findAncestorOpInBlock(*use->getOwner())
              ->isBeforeInBlock(op);
}

bool Memory::isReadAfter(Value tensor, Operation *writer) {
  return llvm::any_of(
      getUses(shapes.getLayout(tensor).buffer), [&](OpOperand *use) {
        auto insert = dyn_cast<InsertOp>(use->getOwner());
        return use->getOwner() != writer && isFrom(use, writer) &&
               !(insert && use == &insert.getDestMutable() &&
                 replaces(insert, tensor));
      });
}

SmallVector<OpOperand *> Memory::getAccesses(Value tensor, Operation *first,
                                             Operation *end) {
  return llvm::filter_to_vector(
      getUses(shapes.getLayout(tensor).buffer), [&](OpOperand *use) {
        return !isView(use->getOwner()) && isFrom(use, first) &&
               !isFrom(use, end);
      });
}
