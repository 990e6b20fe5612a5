//===- Recompute.cpp - Values that are cheaper to repeat ------------------===//

#include "passes/fuse/Recompute.h"

#include "passes/analysis/Traits.h"
#include "passes/fuse/RowAnalysis.h"
#include "passes/fuse/SharedValues.h"

using namespace mlir;
using namespace mlir::bmm;

/// Gives all uses of `op` but one a copy of it, and of the views between.
static void unshare(Operation *op, ShapeAnalysis &shapes) {
  for (Operation *user : llvm::to_vector(op->getUsers()))
    if (isView(user))
      unshare(user, shapes);
  OpBuilder builder(op);
  for (OpOperand &use :
       llvm::make_early_inc_range(llvm::drop_begin(op->getUses()))) {
    use.set(builder.clone(*op)->getResult(0));
    (void)shapes.visit(use.get().getDefiningOp());
  }
}

/// The uses of `op` and of its views, if it could fuse into each, and they are
/// few. Else 0.
static size_t countFusibleUses(Operation *op) {
  constexpr size_t kMaxUses = 8;
  size_t uses = 0;
  SmallVector<Operation *> pending = {op};
  while (!pending.empty())
    for (OpOperand &use : pending.pop_back_val()->getUses())
      if (isa<TransposeOp, ReshapeOp>(use.getOwner()))
        pending.push_back(use.getOwner());
      else if (!isa<PointwiseOp, ReduceOp, ScatterOp>(use.getOwner()) ||
               isTable(use) || ++uses > kMaxUses)
        return 0;
  return uses;
}

bool bmm::onlyWidens(PointwiseOp op) {
  auto cast = op.getBody()
                  ->getTerminator()
                  ->getOperand(0)
                  .getDefiningOp<arith::ExtFOp>();
  return op->getNumOperands() == 1 && cast && isa<BlockArgument>(cast.getIn());
}

static int64_t countBytes(Value tensor, ShapeAnalysis &shapes) {
  return getNominal(shapes.getVolume(tensor)) *
         getByteWidth(getElementTypeOrSelf(tensor));
}

/// The bytes of the arguments that `op` only widens, shifts and scales, in up
/// to two steps. A step before `op` is added to `steps`.
static std::optional<int64_t>
countScaledBytes(PointwiseOp op, ShapeAnalysis &shapes,
                 SmallVectorImpl<Operation *> &steps) {
  // The readers of a 16-bit value must agree on its rounding.
  if (isHalf(op.getType().getElementType()) ||
      !llvm::all_of(op.getBody()->without_terminator(),
                    llvm::IsaPred<arith::ConstantOp, arith::ExtFOp,
                                  arith::AddFOp, arith::MulFOp, arith::SubFOp>))
    return std::nullopt;
  int64_t bytes = 0;
  for (Value input : op.getInputs()) {
    auto source = input.getDefiningOp<PointwiseOp>();
    std::optional<int64_t> own;
    if (isa<BlockArgument>(skipViews(input))) {
      own = countBytes(input, shapes);
    } else if (source && source->hasOneUse() && steps.empty()) {
      steps.push_back(source);
      own = countScaledBytes(source, shapes, steps);
    }
    if (!own)
      return std::nullopt;
    bytes += *own;
  }
  return bytes;
}

/// Whether `value` is one number, within a few `steps` of the sizes alone.
static bool isOfSizes(Value value, ShapeAnalysis &shapes, int steps = 3) {
  auto op = value.getDefiningOp<PointwiseOp>();
  if (!op)
    return value.getDefiningOp<IotaOp>();
  return steps && shapes.getVolume(op) == 1 && op->getNumOperands() == 1 &&
         isOfSizes(op->getOperand(0), shapes, steps - 1);
}

void bmm::recomputeCheapValues(Block &block, ShapeAnalysis &shapes) {
  for (PointwiseOp op :
       llvm::to_vector(llvm::reverse(block.getOps<PointwiseOp>())))
    if (countFusibleUses(op) > 1 && isOfSizes(op, shapes))
      unshare(op, shapes);
  constexpr size_t kMaxOps = 4;
  auto isGiven = [&](Value input) {
    Value source = skipViews(input);
    return source.getDefiningOp<IotaOp>() ||
           (isa<BlockArgument>(source) && shapes.getVolume(input) == 1);
  };
  for (PointwiseOp op : llvm::to_vector(block.getOps<PointwiseOp>())) {
    if (countFusibleUses(op) < 2)
      continue;
    bool isIndex = op.getType().getElementType().isInteger() &&
                   op.getBody()->getOperations().size() <= kMaxOps + 1 &&
                   llvm::all_of(op.getInputs(), isGiven);
    SmallVector<Operation *> steps;
    if (isIndex || onlyWidens(op)) {
      unshare(op, shapes);
    } else if (auto bytes = countScaledBytes(op, shapes, steps);
               bytes && *bytes < countBytes(op, shapes) * 9 / 8) {
      unshare(op, shapes);
      for (Operation *step : steps)
        unshare(step, shapes);
    }
  }
}

/// Whether `op` reduces several dimensions as one. What uses its total has them
/// apart, and so cannot join its kernel.
static bool mergesDimensions(ReduceOp op) {
  auto reshape = op.getInput().getDefiningOp<ReshapeOp>();
  return reshape && reshape->hasOneUse() &&
         reshape.getInput().getType().getRank() > reshape.getType().getRank();
}

/// The ops that a reduction outside any row op reads, element by element, and
/// that something else reads too.
static SmallVector<PointwiseOp>
findShared(Block &block, const RowAnalysis &rows, ShapeAnalysis &shapes) {
  // The op in which all that is computed from each ends, if that is just one.
  DenseMap<Operation *, Operation *> sinks;
  DenseSet<Operation *> reduced;
  SmallVector<PointwiseOp> shared;
  // A row op also takes the later reductions of like rows.
  DenseSet<std::pair<Type, uint64_t>> held;
  DenseSet<Operation *> inRowOp;
  for (ReduceOp op : block.getOps<ReduceOp>()) {
    std::pair<Type, uint64_t> kind(op.getInput().getType(), op.getDimension());
    if (rows.reducesRow(op) && !mergesDimensions(op))
      held.insert(kind);
    if (held.contains(kind) && !mergesDimensions(op))
      inRowOp.insert(op);
  }
  for (Operation &op : llvm::reverse(block)) {
    if (isa<ReduceOp>(op) && !inRowOp.contains(&op))
      reduced.insert(&op);
    if (!isElementwise(&op))
      continue;
    for (Operation *user : op.getUsers()) {
      Operation *sink = sinks.lookup_or(user, user);
      if (sinks.try_emplace(&op, sink).first->second != sink)
        sinks[&op] = nullptr;
      if (reduced.contains(user) &&
          (isa<ReduceOp>(user) || shapes.getVolume(user->getResult(0)) ==
                                      shapes.getVolume(op.getResult(0))))
        reduced.insert(&op);
    }
    if (isa<PointwiseOp>(op) && reduced.contains(&op) && !sinks[&op])
      shared.push_back(cast<PointwiseOp>(op));
  }
  return shared;
}

/// Whether an input lies across the order in which `op` reads the others.
static bool transposes(PointwiseOp op, const RowAnalysis &rows) {
  Extents order = rows.getStrides(op);
  return llvm::any_of(op.getInputs(), [&](Value input) {
    Extents strides = rows.getStrides(input);
    return llvm::any_of(
        llvm::zip(llvm::reverse(order), llvm::reverse(strides),
                  llvm::reverse(getTensorType(input).getShape())),
        [](auto dim) {
          auto [leading, own, size] = dim;
          return size != 1 && leading == 1 && own != 0 && own != 1;
        });
  });
}

/// The time to compute `op` with the `steps` that serve only it, as bytes that
/// could be read meanwhile.
static double weighFormula(PointwiseOp op, const RowAnalysis &rows,
                           ShapeAnalysis &shapes,
                           SmallVectorImpl<Operation *> &steps) {
  // The readers of a 16-bit value must agree on its rounding, so each would
  // have to round it. That is one instruction on a GPU.
  if ((isHalf(op.getType().getElementType()) && shapes.isForCpu()) ||
      llvm::any_of(op.getInputsMutable(), isTable) || transposes(op, rows))
    return INFINITY;
  steps.push_back(op);
  double opsPerByte = shapes.isForCpu() ? 5 : 8,
         bytes = double(getNominal(shapes.getVolume(op))) *
                 double(countOps(op.getBody())) / opsPerByte;
  for (Value input : op.getInputs()) {
    SmallVector<Operation *> views;
    Operation *source = skipRearrangements(input, views).getDefiningOp();
    views.push_back(source);
    if (!source || shapes.getVolume(input) != shapes.getVolume(op) ||
        !llvm::all_of(views, std::mem_fn(&Operation::hasOneUse)))
      bytes += double(countBytes(input, shapes));
    else if (auto step = dyn_cast<PointwiseOp>(source))
      bytes += weighFormula(step, rows, shapes, steps);
    else
      // An epilogue stores it at no cost.
      bytes += isProduct(source) ? INFINITY : double(countBytes(input, shapes));
  }
  return bytes;
}

void bmm::recomputeForEachPass(Block &block, ShapeAnalysis &shapes) {
  // A CPU reads a line before it writes it.
  double writeCost = shapes.isForCpu() ? 2 : 1;
  RowAnalysis rows(block, shapes);
  for (PointwiseOp op : findShared(block, rows, shapes)) {
    SmallVector<Operation *> steps;
    if (auto uses = double(countFusibleUses(op));
        uses > 1 && (uses - 1) * weighFormula(op, rows, shapes, steps) <=
                        (uses + writeCost) * double(countBytes(op, shapes)))
      for (Operation *step : steps) {
        keepRounding(step->getRegion(0).front().back().getOperand(0));
        unshare(step, shapes);
      }
  }
}
