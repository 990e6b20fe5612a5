//===- Grid.h - Which elements of a fragment a thread holds -----*- C++ -*-===//
//
// But for `dealt`, a layout treats rows and columns apart. The lanes of a warp
// form a grid, and a thread holds all crossings of its rows and its columns.
// For the columns of `mma`:
//
//     column   0 1 2 3 4 5 6 7 8 9 ...
//     lane     0 0 1 1 2 2 3 3 0 0         4 lanes, 2 apart
//     index    0 1 0 1 0 1 0 1 2 3         runs of 2, at a pitch of 8
//
//===----------------------------------------------------------------------===//

#ifndef BMM_DIALECT_TILE_GRID_H
#define BMM_DIALECT_TILE_GRID_H

#include "dialect/tile/Types.h"

namespace mlir::bmm::tile {

/// The rows, or the columns, that each thread holds.
struct Lines {
  /// The lanes that differ here, and how far apart their first lines are.
  int64_t lanes, laneStride;
  /// A thread's lines, in runs that are `pitch` apart.
  int64_t count, run, runStride, pitch;

  /// How far a thread's `index`th line lies from its first.
  template <typename Integer>
  Integer getOffset(Integer index) const {
    return index / run * pitch + index % run * runStride;
  }
  /// Whether there is one line, which all lanes hold.
  bool isShared() const { return !laneStride; }
};

struct Grid {
  explicit Grid(FragmentType type);

  Lines rows, columns;
  /// From the first row of one warp of a warpgroup to that of the next.
  int64_t warpStride = 0;

  /// The chunks of `chunk` that lie side by side in this, and all of them.
  int64_t countAcross(const Grid &chunk) const {
    return columns.count / chunk.columns.count;
  }
  int64_t countChunks(const Grid &chunk) const {
    return rows.count / chunk.rows.count * countAcross(chunk);
  }
};

/// The runs of a `dealt` fragment.
struct Deal {
  explicit Deal(FragmentType type);

  /// Whether the lines, along which runs lie, are columns.
  bool down;
  int64_t run, perLine, runs, threads;
  /// The most that a thread has.
  int64_t count;
};

} // namespace mlir::bmm::tile

#endif // BMM_DIALECT_TILE_GRID_H
