//===- Constants.h - A function's constant tensors, as weights --*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_CONSTANTS_H
#define BMM_LIB_COMPILER_CONSTANTS_H

#include "lib/Runtime/Artifact.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace bmmjit {

struct ConstantTensor : WeightType {
  std::string bytes;
};

/// Makes each constant tensor a further argument of `function`, and returns
/// what to pass for those. So all the plans of a program share one copy.
std::vector<ConstantTensor> hoistConstants(mlir::func::FuncOp function);

/// A model with no inputs of its own, whose weights refer to `constants`.
Model asWeights(llvm::ArrayRef<ConstantTensor> constants);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_CONSTANTS_H
