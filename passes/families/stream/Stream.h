//===- Stream.h - The parts of the stream family ----------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_STREAM_STREAM_H
#define BMM_PASSES_FAMILIES_STREAM_STREAM_H

#include "passes/families/Family.h"
#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// A thread's number is (outer cell, lane, inner cell), with workers.m,
/// workers.k and workers.n values.
struct StreamLayout : Footprint {
  StreamLayout(const KernelTraits &traits, const Schedule &schedule);

  /// The lanes of a cell that lie in one warp, and the number of such groups.
  int64_t lanesPerWarp, laneGroups;
  /// Whether a block takes a patch of workers.m rows of cells, and not a
  /// stretch of their numbers. A warp can then read down columns and write
  /// along rows.
  bool patches;
  /// The rows of a cell that have sums of their own.
  int64_t rows;
  /// Those of a thread's sums and operands.
  int64_t registers;
  /// Where in shared memory the groups exchange a prologue's reductions.
  int64_t totalsOffset = 0;
  /// Where `pack` has its barrier, and its copy of the rhs.
  int64_t barrierOffset = 0, packOffset = 0;

  static constexpr int64_t kMaxThreads = 256;
};

double estimateStream(const Workload &work, const Schedule &schedule,
                      int64_t blockCount, const Target &target);

/// The same under `pack`, for a settled rhs.
double estimatePacked(const Workload &work, const Schedule &schedule,
                      int64_t blockCount, const Target &target);

void emitStreamKernel(Kernel &kernel, Val firstBlock);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_STREAM_STREAM_H
