//===- Tabulate.h - Scalars as pointwise ops --------------------*- C++ -*-===//
//
// A scalar, in the region of a linalg op or before it, is a function of that
// op's loops. It is computed from these, which become a pointwise op's inputs:
//
//   an element of an operand   a view of the operand
//   linalg.index, tensor.dim   an iota; all indices become i64
//   tensor.extract             a view, or a table if it computes an index
//
// Here `op` is null for a scalar that belongs to no linalg op.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_IMPORT_TABULATE_H
#define BMM_PASSES_IMPORT_TABULATE_H

#include "passes/import/Operands.h"

namespace mlir::bmm::importing {

/// A source of `scalars` that no pointwise op can compute; else null.
Value findObstacle(linalg::LinalgOp op, ValueRange scalars);

/// Whether the operands of `op` can be viewed, and all its region tabulated.
bool hasImportableParts(linalg::LinalgOp op);

/// Whether `scalar` depends on a `tensor.extract`.
bool readsTensor(Value scalar);

/// The loops of `op` that `scalar` depends on.
llvm::SmallBitVector findLoops(linalg::LinalgOp op, Value scalar);

/// The tensor of the values that `scalar` takes over `loops`. It has those of
/// `sizes` that are static, and size 1 where nothing else gives one.
Value tabulate(ImplicitLocOpBuilder &builder, linalg::LinalgOp op, Value scalar,
               ArrayRef<unsigned> loops, ArrayRef<int64_t> sizes = {});

} // namespace mlir::bmm::importing

#endif // BMM_PASSES_IMPORT_TABULATE_H
