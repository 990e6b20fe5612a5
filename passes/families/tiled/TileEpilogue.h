//===- TileEpilogue.h - From finished sums to outputs -----------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_TILEEPILOGUE_H
#define BMM_PASSES_FAMILIES_TILED_TILEEPILOGUE_H

#include "passes/families/tiled/Outlet.h"

namespace mlir::bmm {

/// Starts to load each input, for a fragment like `type` that starts `at`.
Vals requestInputs(TileKernel &kernel, tile::FragmentType type,
                   const Coord &at);

/// The outputs for a fragment of each product's sums, and the inputs that were
/// requested.
Vals applyEpilogue(TileKernel &kernel, ArrayRef<Val> sums,
                   ArrayRef<Val> requested);

/// The epilogue of a warp's part of one tile. Each chunk's inputs are loaded
/// while the chunk before is computed.
class TileEpilogue {
public:
  /// Requests the first chunk's inputs. Made before the main loop, it hides
  /// their latency.
  TileEpilogue(const WarpTile &tile, const Coord &origin);

  /// A loop over the chunks, which has the epilogue's code only once.
  void run(ArrayRef<Val> sums, const Outlet &outlet);

  /// The whole outputs, with no loop and no store.
  Vals computeAll(ArrayRef<Val> sums);

private:
  Vals request(Val number) {
    return requestInputs(tile.kernel, tile.chunk, tile.locate(origin, number));
  }

  const WarpTile &tile;
  Coord origin;
  Vals first;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_TILEEPILOGUE_H
