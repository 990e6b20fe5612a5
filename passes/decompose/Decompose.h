//===- Decompose.h - Spelling out composites --------------------*- C++ -*-===//

#ifndef BMM_PASSES_DECOMPOSE_DECOMPOSE_H
#define BMM_PASSES_DECOMPOSE_DECOMPOSE_H

#include "mlir/IR/BuiltinOps.h"
#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Replaces each `bmm.composite` under `module`.
LogicalResult decompose(ModuleOp module);

/// A view of `tensor` for a lookup along `dims`. It has those first, and then
/// all dimensions, with 1 in their place.
Value viewAsTable(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes, Value tensor,
                  ArrayRef<int64_t> dims);

} // namespace mlir::bmm

#endif // BMM_PASSES_DECOMPOSE_DECOMPOSE_H
