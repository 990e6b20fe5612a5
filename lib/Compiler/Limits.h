//===- Limits.h - The largest functions that are compiled -------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_LIMITS_H
#define BMM_LIB_COMPILER_LIMITS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace bmmjit {

/// Refuses what no kernel could hold, and what would take the passes too deep
/// into the stack. docs/limits.md lists the limits.
mlir::LogicalResult checkLimits(mlir::func::FuncOp function);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_LIMITS_H
