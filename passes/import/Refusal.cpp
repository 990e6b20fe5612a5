//===- Refusal.cpp - Why an op is left as it is ---------------------------===//

#include "passes/import/Refusal.h"

#include "passes/import/Structured.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

std::string bmm::explainRefusal(Operation *any) {
  auto op = dyn_cast<linalg::LinalgOp>(any);
  if (!op)
    return "it is no product, pointwise op or view that bmm-jit supports";
  for (OpOperand &operand : op->getOpOperands()) {
    Value value = operand.get();
    if (importing::isConstantScalar(value))
      continue;
    if (!importing::isImportable(value.getType()))
      return llvm::formatv("operand {0} is a {1}, and no constant or tensor of "
                           "a supported type",
                           operand.getOperandNumber(), value.getType());
    if (AffineMap map = op.getMatchingIndexingMap(&operand);
        !importing::isImportable(value, map))
      return llvm::formatv("the map of operand {0}, {1}, is no projected "
                           "permutation",
                           operand.getOperandNumber(), map);
  }
  for (Operation &inner : op.getBlock()->without_terminator())
    if (!isScalarOp(&inner))
      return llvm::formatv(
          "its region has {0} of type {1}, which is not supported",
          inner.getName(),
          FunctionType::get(op.getContext(), inner.getOperandTypes(),
                            inner.getResultTypes()));
  if (!importing::hasImportableParts(op))
    return "its region uses a value from outside that is no constant";
  if (!op.getNumReductionLoops())
    return "the map of a result is no permutation";
  return "it is neither a contraction of floats or i8 with one dynamic sum at "
         "most, nor a sum, maximum or minimum of floats over a whole operand";
}
