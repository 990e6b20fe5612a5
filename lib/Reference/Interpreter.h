//===- Interpreter.h - What a program means ---------------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_INTERPRETER_H
#define BMM_LIB_REFERENCE_INTERPRETER_H

#include "lib/Reference/Tensor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace bmmjit::reference {

/// Runs a function of the graph or the fused level, whose types are all static.
/// It shares no code with the passes. Sums and scalar ops are carried out in
/// double, and every value is rounded to its type.
mlir::FailureOr<std::vector<Tensor>>
interpret(mlir::func::FuncOp function, llvm::ArrayRef<Tensor> arguments);

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_INTERPRETER_H
