//===- Crew.h - The threads that share a cell -------------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_STREAM_CREW_H
#define BMM_PASSES_FAMILIES_STREAM_CREW_H

#include "passes/families/stream/Stream.h"
#include "passes/lower/gpu/Gpu.h"

namespace mlir::bmm {

/// The lanes of a cell. They take turns along K, and combine their sums in a
/// fixed order: by shuffles inside a warp, and through shared memory between
/// warps.
class CellCrew {
public:
  CellCrew(Kernel &kernel, Gpu &gpu, const StreamLayout &layout);

  /// The cell's number in the block, and the thread's in the cell.
  Val cell, lane;
  /// A lane's elements in each step, and how many of them are adjacent.
  int64_t depth, run = 1;

  /// The lane's `k`th element of the step that starts at `first`. Lanes
  /// interleave in runs, which makes their loads contiguous.
  Coord locate(const Coord &first, int64_t k) const {
    return first.moved(Axis::K, lane * run)
        .moved(Axis::K, k / run * run * workers.k + k % run);
  }

  /// Gives lane 0 the combination of each of the lanes' `sums`.
  Vals collect(Combiner combiner, Vals sums, Val shared);
  /// Gives it to all lanes.
  Vals spread(Combiner combiner, Vals sums, Val shared);

private:
  /// Shared memory is [cell][group][sum].
  Val getSlot(Val shared, Term group, Term sum, ArrayRef<Val> sums);
  /// Leaves each group's sums in shared memory, if there are several groups.
  void publish(Combiner combiner, Vals &sums, Val shared);
  Val addGroups(Combiner combiner, Val shared, Term sum, ArrayRef<Val> sums);
  Vals collectInParallel(Combiner combiner, Vals sums, Val shared);

  Gpu &gpu;
  Emitter &e;
  const StreamLayout &layout;
  const MNK &workers;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_STREAM_CREW_H
