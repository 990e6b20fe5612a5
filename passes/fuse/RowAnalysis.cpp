//===- RowAnalysis.cpp - Where the row ops of a block will be -------------===//

#include "passes/fuse/RowAnalysis.h"

using namespace mlir;
using namespace mlir::bmm;

/// Whether `op` reads `value`, or a part of it, more than once.
static bool repeats(Operation *op, Value value) {
  auto countLong = [](Value tensor) {
    return llvm::count_if(getTensorType(tensor).getShape(),
                          [](int64_t size) { return size != 1; });
  };
  return isa<PointwiseOp, BroadcastOp>(op) &&
         countLong(op->getResult(0)) > countLong(value);
}

static bool isElementwise(Operation *op) {
  return isa<PointwiseOp>(op) || (isView(op) && !isa<SliceOp>(op));
}

RowAnalysis::RowAnalysis(Block &block) {
  findRepeated(block);
  findFeeders(block);
  findAwaiting(block);
}

bool RowAnalysis::reducesRow(Operation *op) const {
  auto reduce = dyn_cast_or_null<ReduceOp>(op);
  if (!reduce || !isRepeated(reduce))
    return false;
  RankedTensorType type = reduce.getInput().getType();
  return int64_t(reduce.getDimension()) + 1 == type.getRank() &&
         !llvm::is_contained({0, 1}, type.getShape().back());
}

void RowAnalysis::findRepeated(Block &block) {
  for (Operation &op : llvm::reverse(block))
    for (Value operand : op.getOperands())
      if (isa<RankedTensorType>(operand.getType()) &&
          (repeats(&op, operand) ||
           (isElementwise(&op) && isRepeated(op.getResult(0)))))
        repeated.insert(operand);
}

void RowAnalysis::findFeeders(Block &block) {
  // For each op, the last one that it depends on and that is not elementwise.
  SmallVector<Operation *> sources = {nullptr};
  DenseMap<Operation *, size_t> sourceOf;
  for (Operation &op : block) {
    size_t source = 0;
    for (Value operand : op.getOperands())
      source = std::max(source, sourceOf.lookup(operand.getDefiningOp()));
    if (!isElementwise(&op)) {
      source = sources.size();
      sources.push_back(&op);
    }
    sourceOf[&op] = source;
  }
  for (Operation &op : llvm::reverse(block))
    if (isElementwise(&op) && llvm::all_of(op.getUsers(), [&](Operation *user) {
          size_t source = sourceOf.lookup(user);
          return source == sourceOf[&op] ? feeders.contains(user)
                                         : reducesRow(sources[source]);
        }))
      feeders.insert(&op);
}

void RowAnalysis::findAwaiting(Block &block) {
  // For each op, a tensor whose slices it is computed from element by element.
  DenseMap<Operation *, Value> sliced;
  for (Operation &op : block)
    if (isa<SliceOp>(op))
      sliced[&op] = skipViews(op.getOperand(0));
    else if (isElementwise(&op))
      for (Value operand : op.getOperands())
        if (Value source = sliced.lookup(operand.getDefiningOp());
            source && source.getDefiningOp() && !source.getDefiningOp<IotaOp>())
          sliced[&op] = source;
  for (Operation &op : block)
    if (isa<PointwiseOp>(op) && op.hasOneUse())
      if (Value source = sliced.lookup(*op.user_begin());
          source && llvm::any_of(op.getOperands(), [&](Value input) {
            return skipViews(input) == source;
          }))
        awaiting.insert(&op);
}
