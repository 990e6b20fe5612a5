//===- RowAnalysis.cpp - Where the row ops of a block will be -------------===//

#include "passes/fuse/RowAnalysis.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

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

bool bmm::isElementwise(Operation *op) {
  return isa<PointwiseOp>(op) || (isView(op) && !isa<SliceOp>(op));
}

/// Whether a row op is faster than a kernel for each pass, which can split
/// its sums and read many columns at once.
static bool suitsRowOp(ArrayRef<AffineExpr> sizes, ArrayRef<AffineExpr> strides,
                       size_t row, bool onCpu) {
  constexpr int64_t kFewElements = 1 << 15, kLongRow = 1 << 18, kFewRows = 4,
                    kManyRows = 256, kLongColumn = 2048, kManyColumns = 2048,
                    kFewClusters = 64;
  if (sizes[row] == 0 || sizes[row] == 1)
    return false;
  int64_t elements = getNominal(getVolume(sizes, sizes[row].getContext())),
          length = std::max<int64_t>(getNominal(sizes[row]), 1),
          rows = elements / length;
  if (onCpu && (rows >= kManyRows || (rows <= kFewRows && length >= kLongRow)))
    return rows >= kManyRows;
  // A few clusters would have too few loads in flight.
  if (!onCpu && rows < kFewClusters && length > 2 * kLongRow)
    return false;
  bool hasColumns = llvm::any_of(llvm::seq(sizes.size()), [&](size_t dim) {
    return dim != row && strides[dim] == 1 && sizes[dim] != 1;
  });
  // A block then holds whole columns. Its stores would be scattered if the
  // result lay neither along them nor as the input does.
  if (!onCpu && hasColumns && length <= kLongColumn && rows >= kManyColumns &&
      (strides.back() == 1 || row + 1 == sizes.size()))
    return true;
  return strides[row] == 1 ||
         (row + 1 == sizes.size() && (elements < kFewElements || !hasColumns));
}

RowAnalysis::RowAnalysis(Block &block, ShapeAnalysis &shapes) : shapes(shapes) {
  findRepeated(block);
  findReductions(block);
  findFeeders(block);
  findAwaiting(block);
}

void RowAnalysis::findReductions(Block &block) {
  for (Operation &op : block) {
    if (auto transpose = dyn_cast<TransposeOp>(op)) {
      Extents strides = applyPermutation(getStrides(transpose.getInput()),
                                         transpose.getPermutation());
      inherited[transpose] = strides;
    } else if (auto pointwise = dyn_cast<PointwiseOp>(op)) {
      for (OpOperand &input : pointwise.getInputsMutable())
        if (Extents strides = getStrides(input.get());
            !isTable(input) &&
            shapes.getSizes(input.get()) == shapes.getSizes(pointwise) &&
            !llvm::is_contained(strides, 0))
          inherited.try_emplace(pointwise, strides);
    } else if (auto reduce = dyn_cast<ReduceOp>(op);
               reduce && isRepeated(reduce) &&
               suitsRowOp(shapes.getSizes(reduce.getInput()),
                          getStrides(reduce.getInput()), reduce.getDimension(),
                          shapes.isForCpu())) {
      reductions.insert(reduce);
    }
  }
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
