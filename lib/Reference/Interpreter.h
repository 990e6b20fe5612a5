//===- Interpreter.h - What a program means ---------------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_INTERPRETER_H
#define BMM_LIB_REFERENCE_INTERPRETER_H

#include "dialect/Attributes.h"
#include "lib/Reference/Tensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace bmmjit::reference {

/// Runs a function of the graph or the fused level, whose types are all static.
/// It shares no code with the passes. Sums and scalar ops are carried out in
/// double, and every value is rounded to its type.
mlir::FailureOr<std::vector<Tensor>>
interpret(mlir::func::FuncOp function, llvm::ArrayRef<Tensor> arguments);

/// `source` with each element combined with all others along `dim`. A `dim` of
/// size 0 gets size 1.
Tensor combineAlong(const Tensor &source, size_t dim,
                    mlir::bmm::Combiner combiner);

/// Applies a scalar region to tensors of one shape, whose dimensions are the
/// loops that a `bmm.across` names.
std::vector<Tensor> interpretScalars(mlir::Block &body,
                                     std::vector<Tensor> arguments,
                                     llvm::ArrayRef<int64_t> shape);

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_INTERPRETER_H
