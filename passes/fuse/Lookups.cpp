//===- Lookups.cpp - Lookups that are only views --------------------------===//

#include "passes/fuse/Lookups.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// The integers of a pointwise op's region, in terms of its loops and of sizes.
/// What is not known is null.
class Integers {
public:
  Integers(PointwiseOp op, ShapeAnalysis &shapes) : loops(shapes.getSizes(op)) {
    for (auto [argument, input, map] : llvm::zip(
             op.getBody()->getArguments(), op.getInputs(), op.getLoopMaps()))
      if (Layout layout = shapes.getLayout(input);
          layout.isIota && !countIndexed(argument))
        known[argument] =
            layout.offset +
            computeSum(op.getContext(),
                       computeElementwiseMul(map.getResults(), layout.strides));
    for (Operation &inner : op.getBody()->without_terminator())
      if (inner.getResult(0).getType().isInteger(64))
        if (AffineExpr value = evaluate(&inner))
          known[inner.getResult(0)] = value;
  }

  AffineExpr operator()(Value value) const { return known.lookup(value); }

private:
  AffineExpr evaluate(Operation *op) const {
    if (std::optional<int64_t> value = getConstantIntValue(op->getResult(0)))
      return getAffineConstantExpr(*value, op->getContext());
    if (auto select = dyn_cast<arith::SelectOp>(op))
      return evaluateBroadcast(select);
    if (!isa<arith::MulIOp, arith::DivSIOp>(op))
      return {};
    AffineExpr x = getSize(op->getOperand(0)), y = getSize(op->getOperand(1));
    if (!x || !y)
      return {};
    return isa<arith::MulIOp>(op) ? multiply(x, y) : divideExactly(x, y);
  }

  /// `size == 1 ? 0 : loop`
  AffineExpr evaluateBroadcast(arith::SelectOp op) const {
    auto compare = op.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq ||
        !matchPattern(compare.getRhs(), m_One()) ||
        !matchPattern(op.getTrueValue(), m_Zero()))
      return {};
    AffineExpr size = getSize(compare.getLhs());
    if (size && size == 1)
      return known.lookup(op.getTrueValue());
    auto loop =
        dyn_cast_or_null<AffineDimExpr>(known.lookup(op.getFalseValue()));
    return loop && loops[loop.getPosition()] == size ? loop : AffineExpr();
  }

  /// What follows no loop, and is too small to have wrapped.
  AffineExpr getSize(Value value) const {
    AffineExpr size = known.lookup(value);
    return size && size.isSymbolicOrConstant() &&
                   llvm::isUInt<47>(getNominal(size))
               ? size
               : AffineExpr();
  }

  Extents loops;
  DenseMap<Value, AffineExpr> known;
};
} // namespace

/// The view of its table that `op` equals, if there is one.
static Value createView(PointwiseOp op, ShapeAnalysis &shapes) {
  auto lookup =
      op.getBody()->getTerminator()->getOperand(0).getDefiningOp<LookupOp>();
  if (!lookup || lookup.getFallback())
    return {};
  unsigned number = cast<BlockArgument>(lookup.getTable()).getArgNumber();
  Value table = op.getOperand(number);
  Extents indices =
              llvm::map_to_vector<6>(lookup.getIndices(), Integers(op, shapes)),
          loops = shapes.getSizes(op);
  llvm::append_range(indices, op.getLoopMaps()[number].getResults().drop_front(
                                  indices.size()));

  // The table's dimensions that are not of size 1, and their loops.
  Extents kept,
      aligned(loops.size(), getAffineConstantExpr(1, op.getContext()));
  SmallVector<int64_t> places, shape(loops.size(), 1);
  for (auto [index, size] : llvm::zip(indices, shapes.getSizes(table))) {
    if (index && index == 0 && size == 1)
      continue;
    auto loop = dyn_cast_or_null<AffineDimExpr>(index);
    if (!loop || loops[loop.getPosition()] != size ||
        llvm::count(indices, index) > 1)
      return {};
    int64_t place = places.emplace_back(loop.getPosition());
    aligned[place] = kept.emplace_back(size);
    shape[place] = op.getType().getDimSize(place);
  }
  auto order = llvm::to_vector(llvm::seq(std::ssize(places)));
  llvm::sort(order,
             [&](int64_t x, int64_t y) { return places[x] < places[y]; });

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value view =
      shapes.create<TransposeOp>(b, shapes.reshape(b, table, kept), order);
  return shapes.create<BroadcastOp>(
      b, op.getType(), shapes.reshape(b, view, aligned, shape),
      llvm::to_vector(llvm::seq(std::ssize(loops))),
      shapes.materialize(b, loops, op.getType().getShape()));
}

bool bmm::viewWholeLookups(func::FuncOp function, ShapeAnalysis &shapes) {
  bool found = false;
  function.walk([&](PointwiseOp op) {
    if (Value view = createView(op, shapes)) {
      op.replaceAllUsesWith(view);
      found = true;
    }
  });
  return found;
}
