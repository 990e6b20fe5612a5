//===- Row.h - Reductions of a row, and the work around them ----*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_ROW_ROW_H
#define BMM_PASSES_FAMILIES_ROW_ROW_H

#include "passes/lower/cpu/HostFunction.h"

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

/// On a GPU. The row's first step stays in registers throughout, so a row that
/// is no longer is read once.
void emitRow(Kernel &kernel, const RowShare &share);

void emitGpuRows(Kernel &kernel);

/// The scratch memory of a CPU's thread.
constexpr int64_t kRowScratchBytes = 256 << 10;
void emitHostRows(Kernel &kernel, const HostCall &call);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_ROW_ROW_H
