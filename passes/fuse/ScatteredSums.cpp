//===- ScatteredSums.cpp - Sums of updates that need no zeros -------------===//

#include "passes/fuse/ScatteredSums.h"

#include "mlir/IR/Matchers.h"
#include "passes/fuse/Elements.h"

using namespace mlir;
using namespace mlir::bmm;

/// The one op of `op`'s region, if it takes just the inputs' elements.
template <typename Scalar>
static Scalar getScalarOp(Operation *op) {
  auto pointwise = dyn_cast_or_null<PointwiseOp>(op);
  auto scalar = pointwise ? pointwise.getBody()
                                ->getTerminator()
                                ->getOperand(0)
                                .getDefiningOp<Scalar>()
                          : nullptr;
  return scalar && llvm::equal(scalar->getOperands(),
                               pointwise.getBody()->getArguments())
             ? scalar
             : nullptr;
}

/// The op that is the one user of `op`, if it has its sizes.
static Operation *getSoleUser(ScatterOp op, ShapeAnalysis &shapes) {
  auto user =
      op->hasOneUse() ? dyn_cast<PointwiseOp>(*op->user_begin()) : nullptr;
  return user && user->getBlock() == op->getBlock() &&
                 user.getType().getShape() == op.getType().getShape() &&
                 shapes.getSizes(user) == shapes.getSizes(op)
             ? user
             : nullptr;
}

/// Has `op`, which moves there, stand for `last`.
static void replace(Operation *last, ScatterOp op, Value updates, Value dest,
                    ShapeAnalysis &shapes) {
  ImplicitLocOpBuilder b(
      FusedLoc::get(op.getContext(), {op.getLoc(), last->getLoc()}), last);
  last->getResult(0).replaceAllUsesWith(shapes.create<ScatterOp>(
      b, dest.getType(), updates, dest, op.getIndices(), op.getAdd(),
      op.getWrap(), op.getSkip()));
  eraseIfUnused(last->getResult(0));
}

static bool addToSummand(ScatterOp op, ShapeAnalysis &shapes) {
  Operation *sum = getSoleUser(op, shapes);
  if (!getScalarOp<arith::AddFOp>(sum) || isHalf(op.getType().getElementType()))
    return false;
  Value other = sum->getOperand(sum->getOperand(0) == op.getResult());
  // An argument is first copied, which still moves less than the sum would.
  if (!(isa_and_nonnull<LoopNestOpInterface>(
            skipViews(other).getDefiningOp()) ||
        isa<BlockArgument>(other)) ||
      !other.hasOneUse() || other.getType() != op.getType() ||
      shapes.getSizes(other) != shapes.getSizes(op))
    return false;
  replace(sum, op, op.getUpdates(), other, shapes);
  return true;
}

/// Null if it does not sum rows that are long, or few for their updates.
static AllocateOp sumAfresh(ScatterOp op, ShapeAnalysis &shapes) {
  constexpr int64_t kLongRow = 32, kRowsPerUpdate = 4;
  Extents sizes = shapes.getSizes(op);
  ArrayRef<int64_t> index = getTensorType(op.getIndices()[0]).getShape();
  int64_t count = getNominal(shapes.getSizes(op.getUpdates())[0]);
  bool isShort = sizes.size() < 2 || getNominal(sizes.back()) < kLongRow;
  if (op.getIndices().size() != 1 || index.size() != sizes.size() ||
      llvm::count(index.drop_front(), 1) + 1 != std::ssize(index) ||
      (isShort && getNominal(sizes[0]) > kRowsPerUpdate * count) ||
      shapes.getVolume(op) == 0 || shapes.getVolume(op.getUpdates()) == 0)
    return nullptr;

  Operation *last = op, *cast = getSoleUser(op, shapes),
            *source = skipViews(op.getUpdates()).getDefiningOp();
  if (getScalarOp<arith::TruncFOp>(cast) &&
      op.getType().getElementType().isF32() &&
      getScalarOp<arith::ExtFOp>(source)) {
    Type narrow = getElementTypeOrSelf(cast->getResult(0));
    if (isHalf(narrow) && narrow == getElementTypeOrSelf(source->getOperand(0)))
      last = cast;
  }
  ImplicitLocOpBuilder b(op.getLoc(), last);
  RankedTensorType type = getTensorType(last->getResult(0));
  Value updates = op.getUpdates();
  if (last != op) {
    updates = createPointwise(
        b, getTensorType(updates).getShape(), updates, [&](ValueRange wide) {
          return arith::TruncFOp::create(b, type.getElementType(), wide[0]);
        });
    (void)shapes.visit(updates.getDefiningOp());
  }
  auto table = shapes.create<AllocateOp>(
      b, type, shapes.materialize(b, sizes, type.getShape()));
  replace(last, op, updates, table, shapes);
  return table;
}

ScatteredSums::ScatteredSums(Block &block, ShapeAnalysis &shapes, bool onGpu) {
  for (ScatterOp op : llvm::to_vector(block.getOps<ScatterOp>())) {
    TypedAttr start = getBackground(op.getDest());
    if (op->use_empty() || !start || !matchPattern(start, m_PosZeroFloat()) ||
        (op.getAdd() && addToSummand(op, shapes)) || !onGpu)
      continue;
    if (AllocateOp table = sumAfresh(op, shapes))
      tables.push_back(table);
  }
}

void ScatteredSums::finish() {
  for (AllocateOp table : tables) {
    Operation *user = *table->user_begin();
    while (isView(user))
      user = *user->user_begin();
    user->walk([](UpdateOp update) { update.setAfresh(true); });
  }
}
