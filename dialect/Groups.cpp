//===- Groups.cpp - Products whose rows or sums are cut into groups -------===//

#include "dialect/Ops.h"

using namespace mlir;
using namespace mlir::bmm;
using llvm::SmallBitVector;

static LogicalResult verifyCount(Operation *op, Value ends) {
  int64_t count = getTensorType(ends).getDimSize(0);
  if (count == 0 || count > kMaxGroups)
    return op->emitOpError()
           << "has 1 to " << kMaxGroups << " groups, not " << count;
  return success();
}

//===----------------------------------------------------------------------===//
// GroupedMatmulOp
//===----------------------------------------------------------------------===//

/// The result's dimensions come first, and K last.
SmallVector<AffineMap> GroupedMatmulOp::getLoopMaps() {
  auto follow = [&](ArrayRef<unsigned> loops) {
    return AffineMap::getMultiDimMapWithTargets(4, loops, getContext());
  };
  if (getCut() == Cut::Rows)
    return {follow({0, 3}), follow({2, 3, 1}), follow(2), follow({0, 1})};
  return {follow({1, 3}), follow({3, 2}), follow(0), follow({0, 1, 2})};
}

StringRef GroupedMatmulOp::getLoopName(unsigned loop) {
  return getCut() == Cut::Rows ? std::array{"M", "N", "group", "K"}[loop]
                               : std::array{"group", "M", "N", "K"}[loop];
}

LogicalResult GroupedMatmulOp::verify() {
  if (int64_t rank = getRhs().getType().getRank();
      getLhs().getType().getRank() != 2 || (rank != 2 && rank != 3) ||
      rank + getType().getRank() != 5)
    return emitOpError("takes a matrix as its lhs, and either its rhs or its "
                       "result has one for each group");
  return failure(failed(verifyCount(*this, getEnds())) ||
                 failed(verifyProductTypes(*this, getPrecision())) ||
                 failed(verifyLoopNest(*this)));
}

//===----------------------------------------------------------------------===//
// FusedOp
//===----------------------------------------------------------------------===//

void FusedOp::setGroups(Value ends, AffineMap map, Cut cut) {
  SmallVector<AffineMap> maps = getLoopMaps();
  maps.insert(maps.begin() + getFactors().size() + getModifiers().size(), map);
  setMapsAttr(Builder(*this).getAffineMapArrayAttr(maps));
  getEndsMutable().assign(ends);
  setCut(cut);
}

std::optional<unsigned> FusedOp::findGroupLoop() {
  if (!getEnds())
    return std::nullopt;
  auto loop = dyn_cast<AffineDimExpr>(
      getLoopMaps()[getEndsMutable()[0].getOperandNumber()].getResult(0));
  return loop ? std::optional(loop.getPosition()) : std::nullopt;
}

std::optional<unsigned> FusedOp::findCutLoop() {
  if (getCut() != Cut::Rows)
    return getEnds() ? findSummedLoop() : std::nullopt;
  int loop = (getRegionLoops() & ~getFactorLoops(1)).find_first();
  return loop < 0 ? std::nullopt : std::optional<unsigned>(loop);
}

LogicalResult bmm::verifyGroups(FusedOp op) {
  if (!op.getEnds() && !op.getCut())
    return success();
  if (!op.getEnds() || !op.getCut() || !op.isProduct() || op.getParts() ||
      llvm::any_of(*op.getBody(), llvm::IsaPred<AcrossOp, DotOp>))
    return op.emitOpError("`groups` need a product, with no parts, no side "
                          "product and no bmm.across");
  SmallBitVector group(op.getNumLoops()), lhs = op.getFactorLoops(0),
                                          rhs = op.getFactorLoops(1),
                                          kept = op.getRegionLoops();
  if (std::optional<unsigned> loop = op.findGroupLoop())
    group.set(*loop);
  bool ofRows = op.getCut() == Cut::Rows;
  if (lhs.anyCommon(group) || (ofRows ? kept : rhs).anyCommon(group) ||
      group.test(ofRows ? rhs : kept))
    return op.emitOpError("the rhs follows groups of rows, the results follow "
                          "groups of a sum, and nothing else does");
  lhs &= ~group, rhs &= ~group, kept &= ~group;
  if ((kept & ~rhs).count() > 1 || (kept & rhs).count() > 1 ||
      (kept & lhs & rhs).any() || ((lhs ^ rhs) & ~kept).any())
    return op.emitOpError("has beside its groups only one loop each for M, N "
                          "and K");
  return verifyCount(op, op.getEnds());
}
