//===- NarrowProducts.cpp - Products of 8-bit floats ----------------------===//

#include "passes/fuse/NarrowProducts.h"

using namespace mlir;
using namespace mlir::bmm;

void bmm::widenNarrowProducts(Operation *root) {
  root->walk([](Operation *op) {
    if (!isProduct(op) || !isFp8(getElementTypeOrSelf(op->getOperand(0))))
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    for (OpOperand &factor : op->getOpOperands().take_front(2))
      factor.set(createPointwise(b, getTensorType(factor.get()).getShape(),
                                 factor.get(), [&](ValueRange elements) {
                                   return arith::ExtFOp::create(
                                       b, b.getBF16Type(), elements[0]);
                                 }));
  });
}
