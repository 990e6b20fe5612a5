//===- Decompose.h - Spelling out composites --------------------*- C++ -*-===//

#ifndef BMM_PASSES_DECOMPOSE_DECOMPOSE_H
#define BMM_PASSES_DECOMPOSE_DECOMPOSE_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::bmm {

/// Replaces each `bmm.composite` under `module`.
LogicalResult decompose(ModuleOp module);

} // namespace mlir::bmm

#endif // BMM_PASSES_DECOMPOSE_DECOMPOSE_H
