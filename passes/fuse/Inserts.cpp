//===- Inserts.cpp - Inserts into a constant, as concatenations -----------===//

#include "passes/fuse/Inserts.h"

#include "passes/fuse/Elements.h"

#include <map>

using namespace mlir;
using namespace mlir::bmm;

SmallVector<int64_t> bmm::findCutDimensions(InsertOp op,
                                            ShapeAnalysis &shapes) {
  Extents part = shapes.getSizes(op.getUpdate()), whole = shapes.getSizes(op);
  return llvm::filter_to_vector(llvm::seq(std::ssize(whole)), [&](int64_t dim) {
    return part[dim] != whole[dim] || op.getSteps()[dim] != 1;
  });
}

/// The one dimension of which `op` replaces just a part, if that is static.
static std::optional<size_t> findDimension(InsertOp op, ShapeAnalysis &shapes) {
  SmallVector<int64_t> cut = findCutDimensions(op, shapes);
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
  TypedAttr filling = getSplatValue(chain.back().getDest());
  if (!filling)
    return;

  // A gap is filled if it is as long as the last update, or a few times that.
  constexpr size_t kMaxGaps = 3;
  int64_t size = last.getType().getDimSize(dim), step = last.getSteps()[dim];
  std::map<int64_t, Value> placed;
  for (InsertOp op : chain)
    if (op.getSteps()[dim] != step ||
        !placed.emplace(op.getStaticOffsets()[dim], op.getUpdate()).second)
      return;
  SmallVector<Value> parts;
  Value model = last.getUpdate();
  int64_t next = 0, end = step == 1 ? size : step;
  while (next < end && parts.size() < chain.size() + kMaxGaps) {
    auto found = placed.find(next);
    parts.push_back(found == placed.end() ? Value() : found->second);
    int64_t length =
        getTensorType(parts.back() ? parts.back() : model).getDimSize(dim);
    if (length == 0 || (step != 1 && length * step != size))
      return;
    next += step == 1 ? length : 1;
  }
  if (next != end || parts.size() != chain.size() + llvm::count(parts, Value()))
    return;

  ImplicitLocOpBuilder b(last.getLoc(), last);
  for (Value &part : parts)
    if (!part)
      part = createConstant(b, shapes, filling, model);
  // Interleaved parts are joined along a new dimension.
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
