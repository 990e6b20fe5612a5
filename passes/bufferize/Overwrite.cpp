//===- Overwrite.cpp - Row ops that write over their input ----------------===//

#include "passes/bufferize/Bufferize.h"

#include "passes/analysis/Shapes.h"

using namespace mlir;
using namespace mlir::bmm;

/// A smaller buffer is not worth the order that sharing it imposes.
constexpr int64_t kLeastBytes = 1 << 20;

/// Whether `use` is all that reads a fused op's own buffer, and reads all of
/// it.
static bool isSoleReader(OpOperand &use, ShapeAnalysis &shapes) {
  Value tensor = use.get();
  while (tensor.hasOneUse() && tensor.getDefiningOp<ReshapeOp>())
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor.hasOneUse() && tensor.getDefiningOp<FusedOp>() &&
         tensor.getParentBlock() == use.getOwner()->getBlock() &&
         shapes.getLayout(use.get()).buffer == tensor;
}

/// A row op stores only once it has all its reductions, and each thread stores
/// the elements that it has read. A table's map is no result's.
static void overwriteInput(FusedOp op, ShapeAnalysis &shapes) {
  SmallVector<AffineMap> maps = op.getLoopMaps();
  for (OpResult result : op.getResults()) {
    AffineMap map = maps[op.getNumOperands() + result.getResultNumber()];
    if (!map.isPermutation() || shapes.getLayout(result).buffer != result ||
        getNominal(shapes.getVolume(result)) *
                getByteWidth(getElementTypeOrSelf(result)) <
            kLeastBytes)
      continue;
    for (OpOperand &use : op->getOpOperands())
      if (use.get().getType() == result.getType() &&
          maps[use.getOperandNumber()] == map && isSoleReader(use, shapes)) {
        ImplicitLocOpBuilder b(op.getLoc(), op->getNextNode());
        auto placed = PlaceOp::create(b, result.getType(), result, use.get());
        result.replaceAllUsesExcept(placed, placed);
        break;
      }
  }
}

LogicalResult bmm::overwriteInputs(func::FuncOp function) {
  ShapeAnalysis shapes(function);
  if (failed(shapes.run()))
    return failure();
  for (FusedOp op : function.getOps<FusedOp>())
    if (op.getFactors().empty() && !op.getBody()->getOps<AcrossOp>().empty() &&
        llvm::none_of(*op.getBody(), llvm::IsaPred<DotOp, UpdateOp>))
      overwriteInput(op, shapes);
  return success();
}
