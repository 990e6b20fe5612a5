//===- GroupTable.h - Where a kernel's groups start -------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_GROUPTABLE_H
#define BMM_PASSES_FAMILIES_TILED_GROUPTABLE_H

#include "passes/families/tiled/TileKernel.h"

namespace mlir::bmm {

/// Each block works it out from the ends, and keeps it at the end of its shared
/// memory. The group after the last is what they leave.
class GroupTable {
public:
  /// For all warps. A group takes a tile for each `every` of its iterations.
  GroupTable(TileKernel &kernel, const Footprint &footprint, int64_t every);

  /// All are in the index type.
  struct Group {
    Val number, begin, end;
    /// The tiles before it, and its own.
    Val firstTile, tiles;
  };
  Group get(Val number);
  /// The group that has `tile`.
  Group find(Val tile);

private:
  Vals read(Val row, int64_t count);

  TileKernel &kernel;
  int64_t offset;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_GROUPTABLE_H
