//===- Assertions.h - Assertions on sizes -----------------------*- C++ -*-===//

#ifndef BMM_PASSES_IMPORT_ASSERTIONS_H
#define BMM_PASSES_IMPORT_ASSERTIONS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::bmm {

/// Turns each `cf.assert` that two sizes are equal into an unused reshape from
/// one to the other. So a call checks them, if no pass runs before its guards
/// are taken.
void importAssertions(func::FuncOp function);

} // namespace mlir::bmm

#endif // BMM_PASSES_IMPORT_ASSERTIONS_H
