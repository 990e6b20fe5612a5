//===- Interfaces.cpp - What all loop nests share -------------------------===//

#include "dialect/Ops.h"

using namespace mlir;
using namespace mlir::bmm;

#include "dialect/Interfaces.cpp.inc"

SmallVector<SmallVector<OperandDim>>
bmm::getLoopFollowers(LoopNestOpInterface op) {
  SmallVector<AffineMap> maps = op.getLoopMaps();
  SmallVector<SmallVector<OperandDim>> followers(maps.back().getNumDims());
  for (unsigned operand = 0; operand < op->getNumOperands(); ++operand)
    for (auto [dim, expr] : llvm::enumerate(maps[operand].getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(expr))
        followers[loop.getPosition()].push_back({operand, unsigned(dim)});
  return followers;
}

LogicalResult bmm::emitSizeMismatch(LoopNestOpInterface op, unsigned loop,
                                    OperandDim first, int64_t firstSize,
                                    OperandDim second, int64_t secondSize) {
  return op->emitOpError() << op.getLoopName(loop) << " mismatch: dimension "
                           << first.dim << " of operand " << first.operand
                           << " is " << firstSize << ", but dimension "
                           << second.dim << " of operand " << second.operand
                           << " is " << secondSize;
}

LogicalResult bmm::verifyLoopNest(LoopNestOpInterface op) {
  auto sizeOf = [&](OperandDim at) {
    return getTensorType(op->getOperand(at.operand)).getDimSize(at.dim);
  };
  SmallVector<SmallVector<OperandDim>> followers = getLoopFollowers(op);
  SmallVector<int64_t> sizes(followers.size(), ShapedType::kDynamic);
  for (auto [loop, dims] : llvm::enumerate(followers)) {
    std::optional<OperandDim> first;
    for (OperandDim dim : dims) {
      if (ShapedType::isDynamic(sizeOf(dim)))
        continue;
      if (first && sizeOf(*first) != sizeOf(dim))
        return emitSizeMismatch(op, loop, *first, sizeOf(*first), dim,
                                sizeOf(dim));
      first = dim;
      sizes[loop] = sizeOf(dim);
    }
  }

  SmallVector<AffineMap> maps = op.getLoopMaps();
  for (OpResult result : op->getResults()) {
    AffineMap map = maps[op->getNumOperands() + result.getResultNumber()];
    for (auto [dim, size] : llvm::enumerate(getTensorType(result).getShape())) {
      auto expr = dyn_cast<AffineDimExpr>(map.getResult(dim));
      if (!expr)
        continue;
      unsigned loop = expr.getPosition();
      if (ShapedType::isDynamic(size)) {
        if (followers[loop].empty() && !getPartsOf(op, loop))
          return op->emitOpError() << "no operand gives the size of dimension "
                                   << dim << " of the result";
        continue;
      }
      if (ShapedType::isStatic(sizes[loop]) && sizes[loop] != size)
        return op->emitOpError()
               << op.getLoopName(loop) << " mismatch: dimension " << dim
               << " of the result is " << size << ", but should be "
               << sizes[loop];
      sizes[loop] = size;
    }
  }
  return success();
}
