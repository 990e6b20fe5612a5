//===- FreshTables.cpp - Scatters over a constant, with no fill -----------===//

#include "passes/fuse/FreshTables.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "passes/analysis/Problem.h"
#include "passes/fuse/Elements.h"

using namespace mlir;
using namespace mlir::bmm;

constexpr StringLiteral kStart = "bmm.start";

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

/// Whether a block would sum each row in its registers.
static bool sumsRows(ScatterOp op, ShapeAnalysis &shapes) {
  Extents sizes = shapes.getSizes(op),
          updates = shapes.getSizes(op.getUpdates());
  auto isList = [&](Value indices) {
    ArrayRef<int64_t> shape = getTensorType(indices).getShape();
    return llvm::all_of(shape.drop_front(shape.size() == updates.size()),
                        [](int64_t size) { return size == 1; });
  };
  AffineExpr rows = getVolume(
      ArrayRef(sizes).take_front(op.getIndices().size()), op.getContext());
  return llvm::all_of(op.getIndices(), isList) &&
         Updates::suitRows(getNominal(rows),
                           updates.size() > 1 ? getNominal(updates.back()) : 1,
                           getNominal(updates[0]));
}

/// The cast of `op`'s result to the 16 bits that its updates come from, if any.
static Operation *findNarrowing(ScatterOp op, ShapeAnalysis &shapes) {
  Operation *cast = getSoleUser(op, shapes),
            *source = skipViews(op.getUpdates()).getDefiningOp();
  if (!getScalarOp<arith::TruncFOp>(cast) ||
      !op.getType().getElementType().isF32() ||
      !getScalarOp<arith::ExtFOp>(source))
    return nullptr;
  Type narrow = getElementTypeOrSelf(cast->getResult(0));
  return isHalf(narrow) && narrow == getElementTypeOrSelf(source->getOperand(0))
             ? cast
             : nullptr;
}

/// Has `op` update a table with nothing in it, and stand for `last`. If that is
/// only transposed, the table lies in that order.
static AllocateOp allocate(ScatterOp op, Operation *last,
                           ShapeAnalysis &shapes) {
  ImplicitLocOpBuilder b(op.getLoc(), last);
  RankedTensorType type = getTensorType(last->getResult(0));
  Value updates = op.getUpdates();
  if (last != op)
    updates = shapes.map(
        b, getTensorType(updates).getShape(), updates, [&](ValueRange wide) {
          return arith::TruncFOp::create(b, type.getElementType(), wide[0]);
        });
  auto back =
      last->hasOneUse() ? dyn_cast<TransposeOp>(*last->user_begin()) : nullptr;
  Extents sizes = shapes.getSizes(op);
  if (back) {
    type = back.getType();
    sizes = shapes.getSizes(back);
  }
  auto table = shapes.create<AllocateOp>(
      b, type, shapes.materialize(b, sizes, type.getShape()));
  replace(last, op, updates,
          back ? shapes.create<TransposeOp>(
                     b, table, invertPermutationVector(back.getPermutation()))
               : Value(table),
          shapes);
  return table;
}

void bmm::startTablesAfresh(Block &block, ShapeAnalysis &shapes, bool onGpu) {
  for (ScatterOp op : llvm::to_vector(block.getOps<ScatterOp>())) {
    TypedAttr start = getSplatValue(op.getDest());
    if (!start || op->use_empty())
      continue;
    bool isZero = matchPattern(start, m_PosZeroFloat());
    if ((isZero && op.getAdd() && addToSummand(op, shapes)) || !onGpu ||
        shapes.getVolume(op) == 0 || shapes.getVolume(op.getUpdates()) == 0)
      continue;
    Operation *cast = isZero && (!op.getAdd() || sumsRows(op, shapes))
                          ? findNarrowing(op, shapes)
                          : nullptr;
    if (cast)
      start = FloatAttr::get(getElementTypeOrSelf(cast->getResult(0)), 0);
    allocate(op, cast ? cast : op, shapes)->setAttr(kStart, start);
  }
}

TypedAttr bmm::takeFreshStart(ScatterOp op) {
  auto table = skipViews(op.getDest()).getDefiningOp<AllocateOp>();
  return table ? dyn_cast_or_null<TypedAttr>(table->removeAttr(kStart))
               : nullptr;
}
