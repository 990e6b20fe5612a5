//===- Choices.cpp - A few updates of a constant, as a formula ------------===//

#include "passes/fuse/Choices.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/fuse/Elements.h"

using namespace mlir;
using namespace mlir::bmm;

/// Whether comparing costs each element little, or the table is short.
static bool hasFewUpdates(ScatterOp op, ShapeAnalysis &shapes) {
  constexpr int64_t kMostUpdates = 8, kMostComparisons = 4096;
  int64_t count = op.getUpdates().getType().getDimSize(0);
  return op.getIndices().size() == 1 && count > 0 && count <= kMostUpdates &&
         shapes.getVolume(op) != 0 &&
         (count == 1 ||
          count * getNominal(shapes.getSizes(op)[0]) <= kMostComparisons);
}

namespace {
/// Writes the ops that stand for a scatter.
class Chooser {
public:
  Chooser(ScatterOp op, ShapeAnalysis &shapes)
      : op(op), shapes(shapes), b(op.getLoc(), op),
        zero(b.getAffineConstantExpr(0)), rank(op.getType().getRank()),
        rows(shapes.getSizes(op)[0]) {}

  /// Its result, with the dimensions in that `order`.
  Value choose(TypedAttr background, ArrayRef<int64_t> order) {
    SmallVector<Value> inputs = {shapes.countAlong(b, zero, rows, 0, rank)};
    Value places = resolveIndices();
    for (int64_t k = 0; k < op.getUpdates().getType().getDimSize(0); ++k)
      inputs.append({take(places, k), take(op.getUpdates(), k)});
    if (!llvm::is_sorted(order))
      for (Value &input : inputs)
        input = shapes.create<TransposeOp>(b, input, order);
    return shapes.map(b, applyPermutation(getShape(shapes.getSizes(op)), order),
                      inputs, [&](ValueRange given) {
                        Value element =
                            arith::ConstantOp::create(b, background);
                        for (size_t i = 1; i < given.size(); i += 2)
                          element = arith::SelectOp::create(
                              b,
                              arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                                    given[0], given[i]),
                              update(element, given[i + 1]), element);
                        return element;
                      });
  }

private:
  /// A lookup of each index among the rows' numbers wraps it, and checks it.
  Value resolveIndices() {
    Extents sizes = shapes.getSizes(op.getIndices()[0]);
    sizes.insert(sizes.begin(), rank - sizes.size(), zero + 1);
    Value inputs[] = {shapes.countAlong(b, zero, rows, 0, 1),
                      shapes.reshape(b, op.getIndices()[0], sizes)};
    return shapes.map(
        b, getShape(sizes), inputs,
        [&](ValueRange given) {
          Value nowhere =
              op.getSkip() ? arith::ConstantIntOp::create(b, -1, 64) : Value();
          return LookupOp::create(b, b.getI64Type(), given[0], given[1],
                                  op.getWrap(), nowhere);
        },
        /*indexed=*/1);
  }

  /// What the `k`th update has of `tensor`.
  Value take(Value tensor, int64_t k) {
    Extents sizes = shapes.getSizes(tensor), offsets(rank, zero);
    if (std::exchange(sizes[0], zero + 1) != 1)
      offsets[0] = zero + k;
    return shapes.slice(b, tensor, offsets, SmallVector<int64_t>(rank, 1),
                        sizes, getShape(sizes));
  }

  Value update(Value element, Value value) {
    if (!op.getAdd())
      return value;
    return value.getType().isInteger()
               ? Value(arith::AddIOp::create(b, element, value))
               : arith::AddFOp::create(b, element, value);
  }

  ScatterOp op;
  ShapeAnalysis &shapes;
  ImplicitLocOpBuilder b;
  AffineExpr zero;
  size_t rank;
  AffineExpr rows;
};
} // namespace

void bmm::chooseAmongUpdates(Block &block, ShapeAnalysis &shapes) {
  for (ScatterOp op : llvm::to_vector(block.getOps<ScatterOp>())) {
    TypedAttr background = getBackground(op.getDest());
    if (!background || op.use_empty() || !hasFewUpdates(op, shapes))
      continue;
    // Only a scatter needs the dimension that it indexes to be the first.
    Value result = op;
    auto order = llvm::to_vector(llvm::seq(op.getType().getRank()));
    if (auto back = dyn_cast<TransposeOp>(*op->user_begin());
        back && op->hasOneUse()) {
      result = back;
      order.assign(back.getPermutation());
    }
    ImplicitLocOpBuilder b(op.getLoc(), result.getDefiningOp());
    result.replaceAllUsesWith(shapes.reshapeLike(
        b, Chooser(op, shapes).choose(background, order), result));
    eraseIfUnused(result);
  }
}
