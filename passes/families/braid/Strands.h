//===- Strands.h - A braid's weights and epilogue ---------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_BRAID_STRANDS_H
#define BMM_PASSES_FAMILIES_BRAID_STRANDS_H

#include "passes/families/braid/Layout.h"
#include "passes/families/chain/Job.h"
#include "passes/families/tiled/Outlet.h"

namespace mlir::bmm {

/// Of a tile in shared memory.
Val transpose(Val tile);

/// All that a warp does for a job but its products.
class Strands {
public:
  Strands(const WarpTile &tile, const BraidLayout &layout, const Chain &chain,
          const ChainJob &job);

  /// The type of the inner products.
  tile::FragmentType scores;

  /// Where the warp's scores of `step` start.
  Coord locate(Val step) const;
  /// Starts to load those inputs of the weights that no stage has.
  Bindings request(Val step);
  /// The lhs of each outer product.
  Vals weigh(Val step, ArrayRef<Val> products, const Bindings &inputs);
  /// The rhs of outer product `number`.
  Val getValues(size_t number, ArrayRef<Val> stage);

  /// Runs the epilogue of the rows at `origin`.
  static void finish(const Outlet &outlet, const Chain &chain,
                     const Coord &origin, ArrayRef<Val> sums);

private:
  void storeTap(Val wide, const Coord &at);

  const WarpTile &tile;
  TileKernel &kernel;
  Emitter &e;
  const BraidLayout &layout;
  const Chain &chain;
  const ChainJob &job;
  /// The inputs that are the same for all keys.
  Bindings ofRows;
  /// Each row's first key and end, if there is a window.
  Vals bounds;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_BRAID_STRANDS_H
