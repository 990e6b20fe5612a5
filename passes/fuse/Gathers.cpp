//===- Gathers.cpp - Rows that are gathered, as their numbers -------------===//

#include "passes/fuse/Gathers.h"

#include "mlir/IR/IRMapping.h"
#include "passes/fuse/Elements.h"

using namespace mlir;
using namespace mlir::bmm;

/// Whether `view` leaves the last dimension as it is.
static bool keepsRows(Operation *view) {
  RankedTensorType from = getTensorType(view->getOperand(0)),
                   to = getTensorType(view->getResult(0));
  if (!from.getRank() || !to.getRank())
    return false;
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return transpose.getPermutation().back() + 1 == to.getRank();
  if (auto broadcast = dyn_cast<BroadcastOp>(view);
      broadcast && broadcast.getDimensions().back() + 1 != to.getRank())
    return false;
  if (auto slice = dyn_cast<SliceOp>(view);
      slice && slice.getSteps().back() != 1)
    return false;
  return from.getShape().back() == to.getShape().back();
}

std::optional<Gather> Gather::match(Value tensor, ShapeAnalysis &shapes) {
  Gather gather;
  gather.width = getTensorType(tensor).getShape().back();
  for (; isView(tensor.getDefiningOp());
       tensor = gather.after.back()->getOperand(0))
    if (!keepsRows(gather.after.emplace_back(tensor.getDefiningOp())))
      return std::nullopt;
  PointwiseOp op = gather.op = tensor.getDefiningOp<PointwiseOp>();
  if (!op || ShapedType::isDynamic(gather.width))
    return std::nullopt;
  auto lookup =
      op.getBody()->getTerminator()->getOperand(0).getDefiningOp<LookupOp>();
  if (!lookup || lookup.getFallback() || !lookup.getTable().hasOneUse() ||
      !lookup->hasOneUse())
    return std::nullopt;
  Value table =
      op.getOperand(cast<BlockArgument>(lookup.getTable()).getArgNumber());
  for (OpOperand &input : op.getInputsMutable()) {
    ArrayRef<int64_t> shape =
        getTensorType(input.get())
            .getShape()
            .drop_front(countIndexed(
                op.getBody()->getArgument(input.getOperandNumber())));
    if ((shape.empty() ? 1 : shape.back()) !=
        (input.get() == table ? gather.width : 1))
      return std::nullopt;
  }

  Layout layout = shapes.getLayout(table);
  gather.buffer = skipViews(table);
  for (Value view = table; view != gather.buffer;
       view = gather.before.back()->getOperand(0))
    gather.before.push_back(view.getDefiningOp());
  Layout whole = shapes.getLayout(gather.buffer);
  AffineExpr volume = shapes.getVolume(gather.buffer);
  auto isWholeRows = [&](AffineExpr extent) {
    return extent.isMultipleOf(gather.width);
  };
  if (layout.buffer != whole.buffer || !shapes.isDense(gather.buffer) ||
      layout.strides.back() != 1 ||
      !isWholeRows(layout.offset - whole.offset) ||
      !llvm::all_of(ArrayRef(layout.strides).drop_back(), isWholeRows) ||
      volume == 0 || !isWholeRows(volume) ||
      !llvm::isUInt<30>(getNominal(volume) / gather.width))
    return std::nullopt;
  return gather;
}

Value Gather::createTable(ImplicitLocOpBuilder &b,
                          ShapeAnalysis &shapes) const {
  AffineExpr length = b.getAffineConstantExpr(width);
  return shapes.reshape(
      b, buffer, {divideExactly(shapes.getVolume(buffer), length), length});
}

/// The `views` of `tensor`, whose last dimension may have shrunk to 1.
static Value repeat(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes,
                    ArrayRef<Operation *> views, Value tensor, bool shrunk) {
  for (Operation *view : llvm::reverse(views)) {
    Operation *copy = b.clone(*view);
    copy->setOperand(0, tensor);
    SmallVector<int64_t> shape(getTensorType(view->getResult(0)).getShape());
    if (shrunk)
      shape.back() = 1;
    copy->getResult(0).setType(getTensorType(tensor).clone(shape));
    (void)shapes.visit(copy);
    tensor = copy->getResult(0);
  }
  return tensor;
}

Value Gather::createRows(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes) const {
  AffineExpr zero = b.getAffineConstantExpr(0);
  Value places =
      repeat(b, shapes, before,
             shapes.reshapeLike(
                 b, shapes.countAlong(b, zero, shapes.getVolume(buffer), 0, 1),
                 buffer),
             /*shrunk=*/false);
  Extents sizes = shapes.getSizes(places);
  SmallVector<int64_t> shape(getTensorType(places).getShape());
  sizes.back() = zero + 1;
  shape.back() = 1;
  places = shapes.slice(b, places, Extents(sizes.size(), zero),
                        SmallVector<int64_t>(sizes.size(), 1), sizes, shape);

  auto rows = cast<PointwiseOp>(b.clone(*op));
  Operation *yield = rows.getBody()->getTerminator();
  auto lookup = yield->getOperand(0).getDefiningOp<LookupOp>();
  auto table = cast<BlockArgument>(Value(lookup.getTable()));
  rows.setOperand(table.getArgNumber(), places);
  table.setType(getArgumentType(b.getI64Type(), countIndexed(table)));
  lookup.getResult().setType(b.getI64Type());
  ImplicitLocOpBuilder s(b.getLoc(), yield);
  yield->setOperand(
      0, arith::TruncIOp::create(
             s, s.getI32Type(),
             arith::DivUIOp::create(
                 s, lookup, arith::ConstantIntOp::create(s, width, 64))));
  shape.assign(rows.getType().getShape().begin(),
               rows.getType().getShape().end());
  shape.back() = 1;
  rows.getResult().setType(RankedTensorType::get(shape, b.getI32Type()));
  (void)shapes.visit(rows);
  return repeat(b, shapes, after, rows, /*shrunk=*/true);
}

DenseSet<Operation *> bmm::numberGatheredRows(Block &block,
                                              ShapeAnalysis &shapes) {
  DenseSet<Operation *> lookups;
  auto isLhsOfRows = [](OpOperand &use) {
    auto product = dyn_cast<GroupedMatmulOp>(use.getOwner());
    return product && product.getCut() == Cut::Rows && !use.getOperandNumber();
  };
  for (auto op : llvm::to_vector(block.getOps<GroupedMatmulOp>())) {
    Value lhs = op.getLhs();
    std::optional<Gather> gather = Gather::match(lhs, shapes);
    Value only = lhs;
    while (isView(only.getDefiningOp()) &&
           only.getDefiningOp()->getOperand(0).hasOneUse())
      only = only.getDefiningOp()->getOperand(0);
    if (!gather || lookups.contains(lhs.getDefiningOp()) ||
        only != skipViews(lhs) || !llvm::all_of(lhs.getUses(), isLhsOfRows))
      continue;
    ImplicitLocOpBuilder b(lhs.getLoc(), lhs.getDefiningOp());
    Value table = gather->createTable(b, shapes);
    Extents sizes = shapes.getSizes(table);
    sizes.insert(sizes.begin() + 1, b.getAffineConstantExpr(1));
    Value rows = shapes.map(
        b, getTensorType(lhs).getShape(),
        {shapes.reshape(b, table, sizes), gather->createRows(b, shapes)},
        [&](ValueRange given) {
          Value row = arith::ExtSIOp::create(b, b.getI64Type(), given[1]);
          return LookupOp::create(b, getElementTypeOrSelf(lhs), given[0], row,
                                  /*wrap=*/false, Value());
        },
        /*indexed=*/1);
    lookups.insert(rows.getDefiningOp());
    lhs.replaceAllUsesWith(rows);
    eraseIfUnused(lhs);
  }
  return lookups;
}
