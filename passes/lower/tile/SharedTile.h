//===- SharedTile.h - Addresses in a tile -----------------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_TILE_SHAREDTILE_H
#define BMM_PASSES_LOWER_TILE_SHAREDTILE_H

#include "passes/lower/tile/Share.h"

namespace mlir::bmm::tile {

struct SharedTile {
  SharedType type;
  Val base;

  /// The tile from a place on. If it is swizzled, that is at the start of a
  /// slab.
  SharedTile moved(Term row, Term column) const;

  /// The address of the element that lies `down` and `right` of a place.
  Val at(Val row, Val column, int64_t down = 0, int64_t right = 0) const;
  Val at(const Share::Run &run, Axis axis, int64_t index) const {
    return at(run.row, run.column, run.down + (axis == Axis::M ? index : 0),
              run.right + (axis == Axis::N ? index : 0));
  }

  /// The elements of a run along `axis` that can be moved at once.
  int64_t getPieceWidth(Axis axis, int64_t width) const;
};

} // namespace mlir::bmm::tile

#endif // BMM_PASSES_LOWER_TILE_SHAREDTILE_H
