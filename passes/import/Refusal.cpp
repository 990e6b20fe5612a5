//===- Refusal.cpp - Why an op is left as it is ---------------------------===//

#include "passes/import/Refusal.h"

#include "passes/import/Structured.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;

static std::string describe(Operation *op) {
  return llvm::formatv("{0} of type {1}", op->getName(),
                       FunctionType::get(op->getContext(),
                                         op->getOperandTypes(),
                                         op->getResultTypes()));
}

static std::string explainLinalg(linalg::LinalgOp op) {
  for (OpOperand &operand : op->getOpOperands()) {
    Type type = operand.get().getType();
    if (isScalarType(type))
      continue;
    if (!isImportable(type))
      return llvm::formatv("operand {0} is a {1}, and no scalar or tensor of a "
                           "supported type",
                           operand.getOperandNumber(), type);
    if (AffineMap map = op.getMatchingIndexingMap(&operand);
        !isImportable(operand, map))
      return llvm::formatv("the map of operand {0}, {1}, is no projected "
                           "permutation",
                           operand.getOperandNumber(), map);
  }
  Operation *yield = op.getBlock()->getTerminator();
  for (Operation &inner : op.getBlock()->without_terminator())
    if (inner.getNumResults() != 1 ||
        findObstacle(op, inner.getResults()) == inner.getResult(0))
      return "its region has " + describe(&inner) + ", which is not supported";
  if (Value obstacle = findObstacle(op, yield->getOperands()))
    return "its region depends on " +
           (obstacle.getDefiningOp() ? describe(obstacle.getDefiningOp())
                                     : "a scalar argument") +
           ", which is not supported";
  if (!op.getNumReductionLoops())
    return "the map of a result is no permutation";
  if (op.getNumDpsInits() > 1)
    return "a result that is used, such as an argmax, depends on another";
  if (matchReduction(op))
    return "it is neither a contraction with one dynamic sum at most, nor a "
           "reduction of a whole operand";
  if (Operation *last = yield->getOperand(0).getDefiningOp())
    return "it combines by " + describe(last) +
           ", and so takes no sum, maximum or minimum over its reduction loops";
  return "it takes no sum, maximum or minimum";
}

static std::string explain(Operation *op) {
  for (Type type :
       llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
    if (isa<ShapedType>(type) && !isImportable(type) &&
        !isa<linalg::LinalgOp>(op))
      return llvm::formatv("{0} is no tensor of a supported type", type);
  return TypeSwitch<Operation *, std::string>(op)
      .Case(explainLinalg)
      .Case([](arith::ConstantOp) {
        return "its elements are neither dense nor in a resource of their size";
      })
      .Case([](cf::AssertOp) {
        return "a call can check only that two sizes are equal";
      })
      .Case<tensor::ExtractOp, arith::IndexCastOp>(
          [](auto) { return "a size or an offset cannot depend on data"; })
      .Case([](tensor::PadOp) { return "it pads with more than one value"; })
      .Case<tensor::ExtractSliceOp, tensor::InsertSliceOp>(
          [](auto) { return "a stride is 0, or no constant"; })
      .Default([](Operation *) {
        return "it is no product, pointwise op or view that bmm-jit supports";
      });
}

LogicalResult bmm::refuse(ArrayRef<Operation *> left) {
  // A scalar op is left because of one that makes a tensor, if there is any.
  const auto *culprit = llvm::find_if(left, [](Operation *op) {
    return llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
  });
  Operation *op = culprit == left.end() ? left.back() : *culprit;
  return op->emitOpError("cannot be compiled: ") << explain(op);
}
