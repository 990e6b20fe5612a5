//===- Calls.h - Inlining ---------------------------------------*- C++ -*-===//

#ifndef BMM_PASSES_IMPORT_CALLS_H
#define BMM_PASSES_IMPORT_CALLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::bmm {

/// Replaces each call in the one block of `function` by its callee's ops. It
/// fails after `most` ops, and so also at a recursion.
LogicalResult inlineCalls(func::FuncOp function, int64_t most);

} // namespace mlir::bmm

#endif // BMM_PASSES_IMPORT_CALLS_H
