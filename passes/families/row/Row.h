//===- Row.h - Reductions of a row, and the work around them ----*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_ROW_ROW_H
#define BMM_PASSES_FAMILIES_ROW_ROW_H

#include "passes/lower/cpu/HostFunction.h"
#include "passes/lower/cpu/Turntable.h"

namespace mlir::bmm {

class Gpu;
struct RowLayout;

/// Gives all of a row's threads the totals of their scalars.
using CombineThreads = function_ref<Vals(ArrayRef<Combiner>, Vals)>;

/// One thread's part of a row: in each step of tile.n, `runs` runs of `width`,
/// evenly spaced from `origin`.
struct RowShare {
  Coord origin;
  int64_t runs, width;
  /// Whether the thread stores at all.
  Val stores;
  CombineThreads combineThreads;
  /// With M, a run has one element of each of several rows.
  Axis lanes = Axis::N;
};

/// On a GPU. The row's first step stays in registers throughout, so a row that
/// is no longer is read once. Returns the runs of each folded output in turn.
Vals emitRow(Kernel &kernel, const RowLayout &layout, const Coord &origin,
             Val stores, CombineThreads combineThreads);

/// A warp's adjacent lanes share a row in the first, and have adjacent rows in
/// the second.
void emitGpuRows(Kernel &kernel, Val firstBlock);
void emitGpuColumns(Kernel &kernel);

/// Has a block take its rows in turns, each by `takeRow` as `emitRow` does, and
/// store their folds. Its threads start at `column`.
void foldRows(Kernel &kernel, const RowLayout &layout, Gpu &gpu, Val column,
              function_ref<Vals(const Coord &origin, Val stores)> takeRow);

/// The scratch memory in which a CPU's thread keeps values, and all of it.
constexpr int64_t kKeptBytes = 1 << 20,
                  kRowScratchBytes = kKeptBytes + cpu::Turntable::kBytes;
void emitHostRows(Kernel &kernel, const HostCall &call);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_ROW_ROW_H
