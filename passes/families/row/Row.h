//===- Row.h - Reductions of a row, and the work around them ----*- C++ -*-===//
//
// A row is walked in passes, and once more to store. Each pass takes every
// bmm.across that needs only the totals of earlier ones. The row's first step
// stays in registers throughout, so a row that is no longer is read once.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_ROW_ROW_H
#define BMM_PASSES_FAMILIES_ROW_ROW_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// One thread's part of a row: in each step of tile.n, `runs` runs of `width`,
/// evenly spaced from `origin`.
struct RowShare {
  Coord origin;
  int64_t runs, width;
  /// Whether the thread stores at all.
  Val stores;
  /// Gives all of the row's threads the totals of their scalars.
  function_ref<Vals(ArrayRef<Combiner>, Vals)> combineThreads;
};

void emitRow(Kernel &kernel, const RowShare &share);

void emitGpuRows(Kernel &kernel);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_ROW_ROW_H
