//===- SideProducts.cpp - Short products beside long ones -----------------===//

#include "passes/fuse/SideProducts.h"

using namespace mlir;
using namespace mlir::bmm;

/// `product`, and the ops after it of which each is the only use of the last.
static SmallVector<Operation *> getLine(Operation *product,
                                        ShapeAnalysis &shapes) {
  constexpr size_t kMaxLength = 12;
  SmallVector<Operation *> line = {product};
  while (line.size() < kMaxLength && line.back()->hasOneUse()) {
    Operation *user = *line.back()->user_begin();
    if (!isa<PointwiseOp, ReshapeOp, TransposeOp>(user) ||
        user->getBlock() != product->getBlock() ||
        (isa<PointwiseOp>(user) &&
         !cast<PointwiseOp>(user).getBody()->getOps<LookupOp>().empty()) ||
        shapes.getVolume(user->getResult(0)) !=
            shapes.getVolume(product->getResult(0)))
      break;
    line.push_back(user);
  }
  return line;
}

SideProducts SideProducts::arrange(Block &block, ShapeAnalysis &shapes) {
  constexpr int64_t kLeastRatio = 4;
  auto getDepth = [&](Operation *product) {
    return shapes.getLoopSizes(cast<LoopNestOpInterface>(product)).back();
  };
  auto products = llvm::filter_to_vector(
      block.getOps<MatmulOpInterface>(), [](MatmulOpInterface op) {
        return isHalf(op.getLhs().getType().getElementType());
      });
  // For each op on a line, the longest product that leads to it.
  DenseMap<Operation *, Operation *> longest;
  for (Operation *product : products)
    for (Operation *op : getLine(product, shapes))
      if (Operation *&known = longest[op];
          !known || getNominal(getDepth(product)) > getNominal(getDepth(known)))
        known = product;

  SideProducts found;
  for (Operation *side : products) {
    int64_t depth = getConstant(getDepth(side)).value_or(0);
    if (depth < 2 || depth > kMaxSideDepth || found.hosts.contains(side))
      continue;
    for (Operation *join : getLine(side, shapes)) {
      Operation *host = longest[join];
      if (getNominal(getDepth(host)) < kLeastRatio * depth ||
          found.sides.contains(host) || !found.hosts.insert(host).second)
        continue;
      found.sides.insert(side);
      for (Operation *op : getLine(host, shapes)) {
        if (op == join)
          break;
        op->moveBefore(join);
      }
      break;
    }
  }
  return found;
}
