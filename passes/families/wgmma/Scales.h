//===- Scales.h - The scales of 8-bit floats, for each step -----*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_WGMMA_SCALES_H
#define BMM_PASSES_FAMILIES_WGMMA_SCALES_H

#include "passes/families/tiled/TileOrder.h"
#include "passes/families/tiled/WarpTile.h"

namespace mlir::bmm {

/// A scale that lasts for a step along K is taken out of the step's sum. Each
/// is loaded a step ahead: a column for the lhs and a row for the rhs, or one
/// number if it is the same for all of those.
class Scales {
public:
  /// `block` is the type of the sums of 64 rows.
  Scales(const WarpTile &tile, tile::FragmentType block, const Job &job);

  /// Takes what was requested for `step`, and requests that of the next.
  void begin(Val step);
  /// `sums` plus the step's `part` of the block with `number`, scaled.
  Val add(Val sums, Val part, int64_t number);

  /// The loop over steps carries these.
  Vals ahead;

private:
  Vals request(Val k);
  /// The scale of `factor`, from the next of `loaded`; null if it has none.
  Val multiply(unsigned factor, ArrayRef<Val> &loaded);

  const WarpTile &tile;
  TileKernel &kernel;
  Emitter &e;
  tile::FragmentType block;
  const Job &job;
  int64_t blocks;
  /// For each block that of the lhs, and that of the rhs.
  Vals rows;
  Val columns;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_WGMMA_SCALES_H
