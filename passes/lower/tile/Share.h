//===- Share.h - A thread's runs of a fragment ------------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_TILE_SHARE_H
#define BMM_PASSES_LOWER_TILE_SHARE_H

#include "dialect/tile/Grid.h"
#include "passes/lower/gpu/Gpu.h"

namespace mlir::bmm::tile {

/// Where a thread's runs of a fragment lie, in the order in which it holds
/// them: row by row or, if they are dealt, turn by turn.
struct Share {
  Share(Gpu &gpu, FragmentType type);

  /// A part that depends on the thread, and one that is constant.
  struct Run {
    Val row, column;
    int64_t down = 0, right = 0;
    /// Null if every thread has this run, and for one of the threads that have
    /// the same.
    Val owned;
  };

  FragmentType type;
  Axis axis = Axis::N;
  int64_t width;
  /// The runs in one row.
  int64_t across = 1;
  SmallVector<Run> runs;

  /// The type of a run in registers, where an 8-bit float is an i8.
  VectorType getRunType() const;

private:
  void deal(Gpu &gpu);
};

/// Of the `runs` of an lhs on tensor cores, the four that one instruction takes
/// for a `strip` of rows, from `k` on.
Vals getLhsPairs(ArrayRef<Val> runs, Shape shape, int64_t strip, int64_t k);

/// Keeps LLVM from moving a use of `run` above this point.
Val pinRun(Val run);

} // namespace mlir::bmm::tile

#endif // BMM_PASSES_LOWER_TILE_SHARE_H
