//===- Rows.cpp - Rows of several dimensions ------------------------------===//

#include "passes/fuse/Reductions.h"
#include "passes/fuse/RowAnalysis.h"

using namespace mlir;
using namespace mlir::bmm;

/// The pointwise ops of the sizes of `tensor` that are linked to it by others,
/// in their order.
static SmallVector<PointwiseOp> findLinked(Value tensor, Block &block,
                                           ShapeAnalysis &shapes) {
  Extents sizes = shapes.getSizes(tensor);
  llvm::SetVector<Value> reached(llvm::from_range, ArrayRef(tensor));
  SmallVector<PointwiseOp> linked;
  auto take = [&](Operation *op) {
    auto pointwise = dyn_cast_or_null<PointwiseOp>(op);
    return pointwise && op->getBlock() == &block &&
                   shapes.getSizes(pointwise) == sizes &&
                   llvm::none_of(op->getOpOperands(), isTable)
               ? pointwise
               : nullptr;
  };
  for (size_t next = 0; next < reached.size(); ++next) {
    for (Operation *user : reached[next].getUsers())
      if (PointwiseOp op = take(user))
        reached.insert(op);
    if (PointwiseOp op = take(reached[next].getDefiningOp())) {
      linked.push_back(op);
      for (Value input : op.getInputs())
        if (shapes.getSizes(input) == sizes)
          reached.insert(input);
    }
  }
  llvm::sort(linked,
             [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return linked;
}

/// The sizes of `tensor` with one in place of its last `count`, if those are
/// dense and as `row`, or all repeat.
static std::optional<Extents> mergeLast(Value tensor, ArrayRef<AffineExpr> row,
                                        ShapeAnalysis &shapes) {
  Extents sizes = shapes.getSizes(tensor),
          strides = shapes.getLayout(tensor).strides;
  AffineExpr length = getAffineConstantExpr(1, tensor.getContext());
  for (size_t left = row.size(); left && !sizes.empty(); --left) {
    AffineExpr size = sizes.pop_back_val();
    if (strides.pop_back_val() != length && size != 1)
      return std::nullopt;
    length = multiply(size, length);
  }
  if (length != 1 && length != getVolume(row, tensor.getContext()))
    return std::nullopt;
  sizes.push_back(length);
  return sizes;
}

/// Whether a row op reduces the last dimension of `tensor`, or of what is
/// linked to it.
static bool feedsRow(Value tensor, Block &block, const RowAnalysis &rows,
                     ShapeAnalysis &shapes) {
  auto isReduced = [&](Value value) {
    return llvm::any_of(value.getUsers(), [&](Operation *user) {
      return rows.reducesRow(user) &&
             int64_t(cast<ReduceOp>(user).getDimension()) + 1 ==
                 getTensorType(value).getRank();
    });
  };
  return isReduced(tensor) ||
         llvm::any_of(findLinked(tensor, block, shapes), isReduced);
}

static size_t countMerged(ReshapeOp op, ShapeAnalysis &shapes) {
  return op.getType().getRank() && op.getInput().getType().hasStaticShape()
             ? findMerged(op, op.getType().getRank() - 1, shapes).size()
             : 0;
}

static void mergeRow(ReshapeOp reshape, ShapeAnalysis &shapes) {
  size_t count = countMerged(reshape, shapes);
  Extents row(ArrayRef<AffineExpr>(shapes.getSizes(reshape.getInput()))
                  .take_back(count));
  SmallVector<PointwiseOp> linked =
      findLinked(reshape.getInput(), *reshape->getBlock(), shapes);
  for (PointwiseOp each : linked)
    for (Value input : each.getInputs())
      if (!mergeLast(input, row, shapes))
        return;

  DenseMap<Value, Value> merged;
  auto merge = [&](Value tensor) {
    ImplicitLocOpBuilder b(tensor.getLoc(), tensor.getContext());
    b.setInsertionPointAfterValue(tensor);
    Value &known = merged[tensor];
    return known ? known
                 : known = shapes.reshape(b, tensor,
                                          *mergeLast(tensor, row, shapes));
  };
  for (PointwiseOp each : linked) {
    auto inputs = llvm::map_to_vector(each.getInputs(), merge);
    ImplicitLocOpBuilder b(each.getLoc(), each);
    Operation *copy = b.clone(*each);
    copy->setOperands(inputs);
    copy->getResult(0).setType(
        reshape.getType().clone(each.getType().getElementType()));
    (void)shapes.visit(copy);
    each.replaceAllUsesWith(shapes.reshapeLike(b, copy->getResult(0), each));
    each.erase();
  }
  if (mergeLast(reshape.getInput(), row, shapes))
    reshape.replaceAllUsesWith(merge(reshape.getInput()));
}

void bmm::mergeRows(Block &block, ShapeAnalysis &shapes) {
  auto merging =
      llvm::filter_to_vector(block.getOps<ReshapeOp>(), [&](ReshapeOp op) {
        return countMerged(op, shapes) > 0;
      });
  if (!merging.empty()) {
    RowAnalysis rows(block, shapes);
    llvm::erase_if(merging, [&](ReshapeOp op) {
      return !feedsRow(op, block, rows, shapes);
    });
  }
  for (ReshapeOp op : merging)
    mergeRow(op, shapes);
  eraseUnusedViews(block);
}
