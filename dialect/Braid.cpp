//===- Braid.cpp - Chains that share their products -----------------------===//

#include "dialect/Braid.h"

#include "dialect/Chain.h"

using namespace mlir;
using namespace mlir::bmm;
using llvm::SmallBitVector;

static bool matchProducts(Braid &braid, Block &body) {
  for (DotOp dot : body.getOps<DotOp>()) {
    auto lhs = dyn_cast<BlockArgument>(dot.getLhs()),
         rhs = dyn_cast<BlockArgument>(dot.getRhs());
    if (!rhs || !isHalf(rhs.getType()) ||
        rhs.getType() != (*body.getOps<DotOp>().begin()).getRhs().getType() ||
        !llvm::all_of(rhs.getUsers(), llvm::IsaPred<DotOp>) ||
        (lhs && !lhs.hasOneUse()))
      return false;
    (lhs ? braid.inners : braid.outers).push_back(dot);
    SmallVector<unsigned, 2> &factors = lhs ? braid.keys : braid.values;
    if (llvm::is_contained(factors, rhs.getArgNumber()))
      return false;
    factors.push_back(rhs.getArgNumber());
    if (lhs)
      braid.queries.push_back(lhs.getArgNumber());
  }
  return !braid.inners.empty() && !braid.outers.empty() &&
         std::max(braid.inners.size(), braid.outers.size()) <= kMaxStrands &&
         body.getOps<LookupOp>().empty() && body.getOps<UpdateOp>().empty();
}

/// Each outer product has one loop, and one group or none.
static bool matchSums(Braid &braid, Block &body) {
  auto groups =
      llvm::filter_to_vector(body.getOps<AcrossOp>(), std::not_fn(isFold));
  braid.grouped = !groups.empty();
  for (DotOp outer : braid.outers) {
    auto group =
        outer->hasOneUse() ? dyn_cast<AcrossOp>(*outer->user_begin()) : nullptr;
    if (outer.getLoop() != braid.outers[0].getLoop() ||
        (braid.grouped && (!group || group.getCombiner() != Combiner::Add ||
                           group.getLoops().size() != 1 ||
                           group.getLoops() != groups[0].getLoops())))
      return false;
    braid.weights.push_back(skipCast<arith::TruncFOp>(outer.getLhs()));
    braid.sums.push_back(group ? group.getResult() : outer.getResult());
  }
  return groups.size() <= braid.outers.size();
}

/// Weights come between the inner and the outer products, and results after,
/// but for a tap.
static bool areInOrder(Braid &braid, Block &body) {
  auto readsOnly = [](ValueRange values, auto &products) {
    return llvm::all_of(findLeaves(values), [&](Value leaf) {
      return isa<BlockArgument>(leaf) || llvm::any_of(products, [&](auto each) {
               return Value(each) == leaf;
             });
    });
  };
  SmallVector<Value> results(body.getTerminator()->getOperands());
  for (Value &result : results)
    if (auto across = skipFloatCasts(result).getDefiningOp<AcrossOp>();
        across && isFold(across))
      result = across.getValue();
  braid.tapped = results.size() > 1 && !readsOnly(results.back(), braid.sums) &&
                 readsOnly(body.back().getOperands().back(), braid.inners) &&
                 isArithmeticFloat(results.back().getType()) &&
                 !results.back().getType().isF64();
  return llvm::none_of(braid.weights,
                       [](Value weight) { return weight.getType().isF64(); }) &&
         readsOnly(braid.weights, braid.inners) &&
         readsOnly(ArrayRef(results).drop_back(braid.tapped), braid.sums);
}

/// All weights have one window, or none has any. A tap needs all tiles.
static bool shareWindow(const Braid &braid, Block &body) {
  auto windows = llvm::to_vector(body.getOps<WindowOp>());
  auto isLikeFirst = [&](Value weight) {
    auto window = weight.getDefiningOp<WindowOp>();
    return window && isa<BlockArgument>(window.getIndex()) &&
           getFloatConstant(window.getHidden()) == 0 &&
           llvm::equal(window->getOperands().take_front(4),
                       windows[0]->getOperands().take_front(4));
  };
  return windows.empty() ||
         (!braid.tapped && llvm::all_of(braid.weights, isLikeFirst) &&
          llvm::all_of(windows, [&](WindowOp window) {
            return llvm::is_contained(braid.weights, window.getResult());
          }));
}

std::optional<Braid> Braid::match(Block &body) {
  Braid braid;
  if (!matchProducts(braid, body) || !matchSums(braid, body) ||
      !areInOrder(braid, body) || !shareWindow(braid, body) ||
      (braid.inners.size() + braid.outers.size() == 2 && !braid.grouped &&
       !braid.tapped && braid.keys != braid.values))
    return std::nullopt;
  return braid;
}

LogicalResult bmm::verifyBraid(FusedOp op, const Braid &braid) {
  if (op.getNumOwnLoops() != op.getNumLoops() && !op.hasFolds())
    return op.emitOpError("a braid has no parts but those of its folds");
  uint64_t streamed = DotOp(braid.outers[0]).getLoop();
  SmallBitVector depths(op.getNumLoops()), summed(op.getNumLoops());
  for (DotOp inner : braid.inners)
    depths.set(inner.getLoop());
  summed.set(streamed);
  if (braid.grouped) {
    auto group = uint64_t(braid.getGroupLoop());
    if (group >= op.getNumLoops() || group == streamed)
      return op.emitOpError("a braid's group is a loop of its batch");
    summed.set(group);
  }

  DenseMap<Value, SmallBitVector> varies = op.findVariation();
  for (DotOp inner : braid.inners)
    if (summed[inner.getLoop()] || !varies[inner.getLhs()][inner.getLoop()] ||
        !varies[inner.getRhs()][inner.getLoop()] ||
        varies[inner.getLhs()][streamed] || !varies[inner.getRhs()][streamed])
      return inner.emitOpError("needs factors that follow its loop, of which "
                               "just the rhs follows the streamed loop");
  for (auto [outer, sum] : llvm::zip(braid.outers, braid.sums))
    if (DotOp dot = outer; varies[dot.getLhs()].anyCommon(depths) ||
                           !varies[dot.getRhs()][streamed])
      return dot.emitOpError("needs an rhs that follows its loop, and an lhs "
                             "that follows no inner product's");
  for (WindowOp window : op.getBody()->getOps<WindowOp>())
    for (Value bound : window->getOperands().slice(1, 3))
      if (varies[bound][streamed])
        return window.emitOpError("needs one range for a whole row");

  SmallBitVector kept = ~(summed | depths);
  for (Value sum : braid.sums)
    kept |= varies[sum];
  SmallVector<AffineMap> maps = op.getLoopMaps();
  ValueRange results = op.getBody()->getTerminator()->getOperands();
  if (braid.tapped &&
      (~getUnusedDimsBitVector(maps.back()) != varies[results.back()] ||
       varies[results.back()].anyCommon(depths) ||
       !varies[results.back()][streamed]))
    return op.emitOpError("a braid's tap follows the loops of its scores");
  kept.reset(op.getNumOwnLoops(), kept.size());
  for (auto [number, value] :
       llvm::enumerate(results.drop_back(braid.tapped))) {
    SmallBitVector followed =
        ~getUnusedDimsBitVector(maps[op.getNumOperands() + number]);
    followed.reset(op.getNumOwnLoops(), followed.size());
    if (auto fold = cast_or_null<AcrossOp>(op.getFold(number)))
      for (int64_t loop : fold.getLoops())
        followed.flip(loop);
    if (followed != kept || varies[value].test(kept))
      return op.emitOpError(
          "a chain's results follow all loops but those that it sums");
  }
  return success();
}
