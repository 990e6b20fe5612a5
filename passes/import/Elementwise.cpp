//===- Elementwise.cpp - Importing all-parallel ops and constants ---------===//

#include "passes/import/Structured.h"

#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;
using linalg::LinalgOp;

bool importing::isImportableElementwise(LinalgOp op) {
  return op.getNumParallelLoops() == op.getNumLoops() &&
         hasImportableParts(op) &&
         llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
           return getLoops(op.getMatchingIndexingMap(&init)).size() ==
                  op.getNumLoops();
         });
}

Value importing::importElementwise(ImplicitLocOpBuilder &builder, LinalgOp op,
                                   unsigned index) {
  OpOperand *init = op.getDpsInitOperand(index);
  AffineMap map = op.getMatchingIndexingMap(init);
  SmallVector<unsigned> loops = getLoops(map);
  Value like = alignTo(builder, init->get(), map, loops);
  RankedTensorType type = getTensorType(like);
  Value result =
      tabulate(builder, op, op.getBlock()->getTerminator()->getOperand(index),
               loops, type.getShape());
  if (result.getType() != type)
    result = broadcastLike(builder, result,
                           llvm::to_vector(llvm::seq(type.getRank())), like);
  return reshapeLike(builder, result, init->get());
}

/// Null unless `resource` has the bytes of each element, a boolean's too.
static DenseElementsAttr readResource(DenseResourceElementsAttr resource) {
  ShapedType type = resource.getType();
  const AsmResourceBlob *blob = resource.getRawHandle().getBlob();
  uint64_t bytes = getByteWidth(type.getElementType());
  for (uint64_t size : type.getShape())
    bytes = llvm::SaturatingMultiply(bytes, size);
  if (!blob || blob->getData().size() != bytes)
    return {};
  if (type.getElementType().isInteger(1))
    return DenseElementsAttr::get(type, SmallVector<bool>(blob->getData()));
  return DenseElementsAttr::getFromRawBuffer(type, blob->getData());
}

Value importing::importConstant(ImplicitLocOpBuilder &builder,
                                arith::ConstantOp op) {
  if (!isImportable(op.getType()))
    return {};
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(op.getValue()))
    if (DenseElementsAttr elements = readResource(resource))
      op.setValueAttr(elements);
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat)
    return {};
  return createPointwise(builder, getTensorType(op).getShape(), {},
                         [&](ValueRange) {
                           return arith::ConstantOp::create(
                               builder, splat.getSplatValue<TypedAttr>());
                         });
}
