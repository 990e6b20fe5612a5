//===- NarrowProducts.cpp - Products of 8-bit factors ---------------------===//

#include "passes/fuse/NarrowProducts.h"

using namespace mlir;
using namespace mlir::bmm;

/// `tensor` with each element cast to `element`.
template <typename Cast>
static Value convert(ImplicitLocOpBuilder &builder, Value tensor,
                     Type element) {
  return createPointwise(builder, getTensorType(tensor).getShape(), tensor,
                         [&](ValueRange elements) {
                           return Cast::create(builder, element, elements[0]);
                         });
}

void bmm::widenNarrowProducts(Operation *root) {
  root->walk([](MatmulOpInterface op) {
    Type element = op.getLhs().getType().getElementType();
    if (isArithmeticFloat(element))
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    for (OpOperand &factor : op->getOpOperands())
      factor.set(
          isFp8(element)
              ? convert<arith::ExtFOp>(b, factor.get(), b.getBF16Type())
              : convert<arith::SIToFPOp>(b, factor.get(), b.getF64Type()));
    if (isFp8(element))
      return;
    Value sum = b.clone(*op)->getResult(0);
    sum.setType(getTensorType(sum).clone(b.getF64Type()));
    op->getResult(0).replaceAllUsesWith(convert<arith::TruncIOp>(
        b, convert<arith::FPToSIOp>(b, sum, b.getI64Type()), b.getI32Type()));
    op.erase();
  });
}
