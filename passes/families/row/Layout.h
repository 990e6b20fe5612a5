//===- Layout.h - How threads share a row -----------------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_ROW_LAYOUT_H
#define BMM_PASSES_FAMILIES_ROW_LAYOUT_H

#include "passes/families/Family.h"

namespace mlir::bmm {

/// A row of `workers.n` threads for each row; each takes `elements` at a time.
struct RowLayout : Footprint {
  RowLayout(const KernelTraits &traits, const Schedule &schedule);

  /// Whether adjacent threads have adjacent rows, and not the same.
  bool columns;
  int64_t elements, run, warpsPerRow;
  /// Whether runs are aligned in memory, and not to the row's start.
  bool skewed;
  /// Whether they take the whole row at once.
  bool oneStep;
  /// From one of a thread's runs to the next, and how many of the first step's
  /// end inside the row for all threads.
  int64_t pitch, wholeRuns;
  /// The runs of each step after the first, which stays in registers and so
  /// leaves few.
  int64_t laterRuns;
  /// What a thread needs, and the blocks that a multiprocessor so holds.
  int64_t registers, blocksPerCore;
  /// Shared memory has two buffers, with a double for each row of each warp of
  /// the cluster, and then their barriers.
  int64_t bufferBytes;
  /// With folds: the rows that a thread takes in turn, and where the block's
  /// threads then add up their columns.
  int64_t turns, foldOffset = 0;
};

/// The operands that follow a row.
struct RowOperands {
  explicit RowOperands(const KernelTraits &traits);

  /// How many there are, their widest element and their widest vector.
  int64_t count = 0, bytes = 1, vector = 1;
  /// Whether the inputs are contiguous across the rows, and none along them.
  bool across = false;
};

double estimateGpuRows(const Workload &work, const Schedule &schedule,
                       int64_t blocks, const Target &target);
double estimateHostRows(const Workload &work, MNK tile, const Target &target);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_ROW_LAYOUT_H
