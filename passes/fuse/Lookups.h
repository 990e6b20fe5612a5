//===- Lookups.h - Lookups that are only views ------------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_LOOKUPS_H
#define BMM_PASSES_FUSE_LOOKUPS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Replaces by a view each op that looks up all of a table, at the op's own
/// indices. That is how torch-mlir broadcasts a size that might be 1:
///
///     y[i, j] = x[size == 1 ? 0 : i, j]
///
/// Returns whether there was any.
bool viewWholeLookups(func::FuncOp function, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_LOOKUPS_H
