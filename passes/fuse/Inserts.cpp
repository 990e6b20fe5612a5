//===- Inserts.cpp - Inserts that leave nothing of their dest -------------===//

#include "passes/fuse/Inserts.h"

#include "passes/fuse/Elements.h"

using namespace mlir;
using namespace mlir::bmm;

/// The one dimension of which `op` replaces just a part, if that is static.
static std::optional<size_t> findDimension(InsertOp op, ShapeAnalysis &shapes) {
  Extents part = shapes.getSizes(op.getUpdate()), whole = shapes.getSizes(op);
  auto cut = llvm::filter_to_vector(llvm::seq(whole.size()), [&](size_t dim) {
    return part[dim] != whole[dim] || op.getSteps()[dim] != 1;
  });
  if (cut.size() != 1 || !op.getOffsets().empty() ||
      op.getType().isDynamicDim(cut[0]) ||
      op.getUpdate().getType().isDynamicDim(cut[0]))
    return std::nullopt;
  return cut[0];
}

static void concatenate(InsertOp last, size_t dim, ShapeAnalysis &shapes) {
  SmallVector<InsertOp> chain = {last};
  while (auto earlier = chain.back().getDest().getDefiningOp<InsertOp>()) {
    if (!earlier->hasOneUse() || findDimension(earlier, shapes) != dim)
      return;
    chain.push_back(earlier);
  }
  if (!getSplatValue(chain.back().getDest()))
    return;
  std::ranges::sort(chain, {},
                    [&](InsertOp op) { return op.getStaticOffsets()[dim]; });

  int64_t size = last.getType().getDimSize(dim), step = last.getSteps()[dim],
          next = 0;
  for (InsertOp op : chain) {
    int64_t length = op.getUpdate().getType().getDimSize(dim);
    if (op.getStaticOffsets()[dim] != next || op.getSteps()[dim] != step ||
        (step != 1 && length * step != size))
      return;
    next += step == 1 ? length : 1;
  }
  if (next != (step == 1 ? size : step))
    return;

  // Interleaved parts are joined along a new dimension.
  ImplicitLocOpBuilder b(last.getLoc(), last);
  auto parts = llvm::map_to_vector(
      chain, [](InsertOp op) -> Value { return op.getUpdate(); });
  SmallVector<int64_t> shape(last.getType().getShape());
  if (step != 1) {
    Extents sizes = shapes.getSizes(parts[0]);
    sizes.insert(sizes.begin() + ++dim, b.getAffineConstantExpr(1));
    for (Value &part : parts)
      part = shapes.reshape(b, part, sizes);
    shape = getShape(sizes);
    shape[dim] = step;
  }
  Value joined =
      shapes.create<ConcatOp>(b, last.getType().clone(shape), parts, dim);
  last.replaceAllUsesWith(shapes.reshapeLike(b, joined, last));
  eraseIfUnused(last);
}

void bmm::concatenateInserts(Block &block, ShapeAnalysis &shapes) {
  auto isLast = [](InsertOp op) {
    return !op.use_empty() && llvm::none_of(op->getUses(), [](OpOperand &use) {
      return isa<InsertOp>(use.getOwner()) && use.getOperandNumber() == 1;
    });
  };
  for (InsertOp op : llvm::filter_to_vector(block.getOps<InsertOp>(), isLast))
    if (std::optional<size_t> dim = findDimension(op, shapes))
      concatenate(op, *dim, shapes);
}
