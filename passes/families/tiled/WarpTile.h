//===- WarpTile.h - A warp's part of a tile, in chunks ----------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_WARPTILE_H
#define BMM_PASSES_FAMILIES_TILED_WARPTILE_H

#include "passes/families/tiled/TileKernel.h"

namespace mlir::bmm {

struct WarpTile {
  /// The sums of one product start at (`row`, `column`) in the block's tile.
  WarpTile(TileKernel &kernel, tile::FragmentType whole,
           tile::FragmentType chunk, Val row, Val column);

  /// Where the warp's chunk `number` of the tile at `origin` starts.
  Coord locate(const Coord &origin, Val number) const;
  /// That chunk of each of `fragments`.
  Vals slice(ArrayRef<Val> fragments, Val number) const;

  TileKernel &kernel;
  tile::FragmentType whole, chunk;
  Val row, column;
  int64_t chunks;

private:
  /// The warp's own first row.
  Val top;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_WARPTILE_H
