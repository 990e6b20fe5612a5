//===- Constants.cpp - A function's constant tensors, as weights ----------===//

#include "lib/Compiler/Constants.h"

#include "lib/Compiler/PlanBuilder.h"

using namespace bmmjit;
using namespace mlir;
using namespace mlir::bmm;

/// MLIR packs booleans as bits.
static std::string getBytes(DenseElementsAttr elements) {
  if (!elements.getElementType().isInteger(1))
    return {elements.getRawData().begin(), elements.getRawData().end()};
  auto flags = elements.getValues<bool>();
  return {flags.begin(), flags.end()};
}

std::vector<ConstantTensor> bmmjit::hoistConstants(func::FuncOp function) {
  llvm::MapVector<Attribute, SmallVector<Operation *>> found;
  for (arith::ConstantOp op : function.getOps<arith::ConstantOp>())
    if (isa<TensorType>(op.getType()))
      found[op.getValue()].push_back(op);

  Builder b(function);
  DictionaryAttr signless =
      b.getDictionaryAttr({{BMMDialect::kBits, b.getUnitAttr()}});
  std::vector<ConstantTensor> constants;
  for (auto &[value, ops] : found) {
    auto elements = cast<DenseElementsAttr>(value);
    ShapedType type = elements.getType();
    (void)function.insertArgument(function.getNumArguments(), type,
                                  type.getElementType().isInteger() ? signless
                                                                    : nullptr,
                                  ops[0]->getLoc());
    for (Operation *op : ops) {
      op->getResult(0).replaceAllUsesWith(function.getArguments().back());
      op->erase();
    }
    constants.push_back(
        {{getDataType(type.getElementType()), llvm::to_vector(type.getShape())},
         getBytes(elements)});
  }
  return constants;
}

Model bmmjit::asWeights(ArrayRef<ConstantTensor> constants) {
  Model model;
  for (const ConstantTensor &constant : constants)
    model.weights.push_back({"", constant.bytes});
  return model;
}
