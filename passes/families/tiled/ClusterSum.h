//===- ClusterSum.h - Split-K through distributed shared memory -*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_CLUSTERSUM_H
#define BMM_PASSES_FAMILIES_TILED_CLUSTERSUM_H

#include "passes/families/tiled/WarpTile.h"

namespace mlir::bmm {

/// Adds up the sums of a cluster's blocks, in the order of their ranks, and
/// runs the epilogue. Each block finishes its own share of the tile's lines.
///
/// It is called by the first `threads` threads of the block; the others must
/// have exited. It overwrites the stages, so nothing may still be reading them.
void finishInCluster(const WarpTile &tile, ArrayRef<Val> sums,
                     const Coord &origin, int64_t threads);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_CLUSTERSUM_H
