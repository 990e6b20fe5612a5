//===- Terms.cpp - Short sums that a product takes as it loads ------------===//

#include "passes/fuse/Terms.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::bmm;

/// The dimension that `op` sums over, if it does nothing else and that is
/// short.
static std::optional<int64_t> getShortSum(FusedOp op) {
  if (op.getNumOperands() != 1 || op.getFactors().empty() ||
      op.getNumResults() != 1 || op.getCombiner() != Combiner::Add ||
      !op.getPrologue().empty() || op.getSchedule() ||
      op.getFactorType().isInteger())
    return std::nullopt;
  RankedTensorType input = getTensorType(op.getOperand(0));
  Value yielded =
      skipCast<arith::TruncFOp>(op.getBody()->getTerminator()->getOperand(0));
  if (!isa<BlockArgument>(yielded) || !input.hasStaticShape() ||
      getElementTypeOrSelf(op.getResult(0)) != input.getElementType())
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getLoopMaps();
  for (auto [dim, size] : llvm::enumerate(input.getShape()))
    if (size > 1 && size <= kMaxTerms && maps[0].dropResult(dim) == maps[1])
      return dim;
  return std::nullopt;
}

/// Appends the uses of `value`, through static views, if all are as factors.
static bool findFactors(Value value, SmallVectorImpl<OpOperand *> &factors) {
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<TransposeOp, ReshapeOp>(user))
      return user->getNumOperands() == 1 &&
             findFactors(user->getResult(0), factors);
    auto product = dyn_cast<FusedOp>(user);
    factors.push_back(&use);
    return product && product.isProduct() && product.getNumSums() == 1 &&
           !product.getParts() && !product.getEnds() &&
           use.getOperandNumber() < 2 && product.getPrologue().empty() &&
           !product.getSchedule();
  });
}

static SmallVector<int64_t> prepend(int64_t first, ArrayRef<int64_t> rest) {
  SmallVector<int64_t> all = {first};
  llvm::append_range(all, rest);
  return all;
}

/// `value`, a view of a sum, as the same view of its `terms`, whose first
/// dimension is the summed one.
static Value viewTerms(OpBuilder &builder, Value value, Value terms) {
  Operation *view = value.getDefiningOp();
  if (!isView(view))
    return terms;
  Value input = viewTerms(builder, view->getOperand(0), terms);
  RankedTensorType type = getTensorType(terms);
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return TransposeOp::create(
        builder, view->getLoc(), input,
        prepend(0, llvm::map_to_vector(transpose.getPermutation(),
                                       [](int64_t dim) { return dim + 1; })));
  return ReshapeOp::create(
      builder, view->getLoc(),
      type.clone(prepend(type.getDimSize(0), getTensorType(value).getShape())),
      input, ValueRange());
}

static void addTerms(OpOperand &factor, Value terms) {
  auto product = cast<FusedOp>(factor.getOwner());
  OpBuilder builder(product);
  factor.set(viewTerms(builder, factor.get(), terms));
  SmallVector<AffineMap> maps = product.getLoopMaps();
  unsigned loop = maps[0].getNumDims();
  for (AffineMap &map : maps)
    map = AffineMap::get(loop + 1, 0, map.getResults(), map.getContext());
  AffineMap &own = maps[factor.getOperandNumber()];
  own = own.insertResult(builder.getAffineDimExpr(loop), 0);
  product.setMapsAttr(builder.getAffineMapArrayAttr(maps));
}

static bool hasTerms(OpOperand *factor) {
  SmallVector<AffineMap> maps = cast<FusedOp>(factor->getOwner()).getLoopMaps();
  unsigned index = factor->getOperandNumber();
  return llvm::any_of(llvm::seq(maps[0].getNumDims()), [&](unsigned loop) {
    return maps[index].isFunctionOfDim(loop) &&
           !maps[1 - index].isFunctionOfDim(loop) &&
           !cast<FusedOp>(factor->getOwner()).getRegionLoops()[loop];
  });
}

static void eraseWithUsers(Operation *op) {
  while (!op->use_empty())
    eraseWithUsers(*op->user_begin());
  op->erase();
}

void bmm::foldSumsIntoFactors(Operation *root) {
  SmallVector<FusedOp> ops;
  root->walk([&](FusedOp op) { ops.push_back(op); });
  for (FusedOp sum : ops) {
    std::optional<int64_t> dim = getShortSum(sum);
    SmallVector<OpOperand *> factors;
    if (!dim || !findFactors(sum.getResult(0), factors) ||
        llvm::any_of(factors, hasTerms))
      continue;
    auto order =
        llvm::to_vector(llvm::seq(getTensorType(sum.getOperand(0)).getRank()));
    std::rotate(order.begin(), order.begin() + *dim, order.begin() + *dim + 1);
    OpBuilder builder(sum);
    Value terms = builder.createOrFold<TransposeOp>(sum.getLoc(),
                                                    sum.getOperand(0), order);
    for (OpOperand *factor : factors)
      addTerms(*factor, terms);
    eraseWithUsers(sum);
  }
}
