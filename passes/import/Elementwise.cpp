//===- Elementwise.cpp - Importing scalar regions -------------------------===//

#include "passes/import/Structured.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;
using linalg::LinalgOp;

bool importing::isConstantScalar(Value value) {
  return isScalarType(value.getType()) && matchPattern(value, m_Constant());
}

bool importing::hasImportableParts(LinalgOp op) {
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!isConstantScalar(operand.get()) && !isImportable(operand.get(), map))
      return false;
  }
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegion(0), captured);
  return llvm::all_of(captured, isConstantScalar) &&
         llvm::all_of(op.getBlock()->without_terminator(),
                      [](Operation &inner) { return isScalarOp(&inner); });
}

Value importing::tabulate(ImplicitLocOpBuilder &builder, LinalgOp op,
                          Value scalar, ArrayRef<unsigned> loops,
                          ArrayRef<int64_t> sizes) {
  // Only what `scalar` depends on is taken along.
  llvm::SetVector<Value> needed;
  needed.insert(scalar);
  for (Operation &inner : llvm::reverse(op.getBlock()->without_terminator()))
    if (needed.contains(inner.getResult(0)))
      needed.insert_range(inner.getOperands());

  SmallVector<Value> inputs, elements;
  SmallVector<std::pair<Value, Value>> constants;
  for (Value value : needed)
    if (value.getParentBlock() != op.getBlock())
      constants.emplace_back(value, value);
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    Value element = op.getMatchingBlockArgument(operand);
    AffineMap map = op.getMatchingIndexingMap(operand);
    if (isConstantScalar(operand->get())) {
      constants.emplace_back(element, operand->get());
    } else if (needed.contains(element)) {
      inputs.push_back(
          alignTo(builder, operand->get(), map, dropImplied(loops, map)));
      elements.push_back(element);
    }
  }

  SmallVector<int64_t> shape(sizes.size(), 1);
  for (Value input : inputs)
    for (auto [size, own] :
         llvm::zip(llvm::reverse(shape),
                   llvm::reverse(getTensorType(input).getShape())))
      if (own != 1)
        size = own;
  for (auto [size, declared] : llvm::zip(shape, sizes))
    if (size != 1 || ShapedType::isStatic(declared))
      size = declared;

  auto compute = [&](ValueRange args) {
    IRMapping mapping;
    mapping.map(elements, args);
    for (auto [use, constant] : constants)
      mapping.map(use, builder.clone(*constant.getDefiningOp())->getResult(0));
    for (Operation &inner : op.getBlock()->without_terminator())
      if (needed.contains(inner.getResult(0)))
        builder.clone(inner, mapping);
    return mapping.lookup(scalar);
  };
  return createPointwise(builder, shape, inputs, compute);
}

bool importing::isImportableElementwise(LinalgOp op) {
  return op.getNumParallelLoops() == op.getNumLoops() &&
         hasImportableParts(op) &&
         llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
           return op.getMatchingIndexingMap(&init).isPermutation();
         });
}

Value importing::importElementwise(ImplicitLocOpBuilder &builder, LinalgOp op,
                                   unsigned index) {
  OpOperand *init = op.getDpsInitOperand(index);
  RankedTensorType type = getTensorType(init->get());
  Value result =
      tabulate(builder, op, op.getBlock()->getTerminator()->getOperand(index),
               getLoops(op.getMatchingIndexingMap(init)), type.getShape());
  if (result.getType() == type)
    return result;
  return broadcastLike(builder, result,
                       llvm::to_vector(llvm::seq(type.getRank())), init->get());
}
