//===- Pipeline.h - A ring of stages that all threads fill ------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_GPU_PIPELINE_H
#define BMM_PASSES_LOWER_GPU_PIPELINE_H

#include "passes/lower/gpu/TileLoader.h"

namespace mlir::bmm {

/// Adds the product of one stage's tiles to the sums.
using StageMultiplier = function_ref<Vals(const Coord &origin, SharedTile lhs,
                                          SharedTile rhs, Vals sums)>;

/// Takes a tile's sums to memory. The stages are free for its use.
using TileFinisher = function_ref<void(const Coord &origin, const Vals &sums)>;

/// The body of an mma or simt kernel, for factors of any strides.
void runTiles(Gpu &gpu, const TiledLayout &layout, StageMultiplier multiply,
              TileFinisher finish);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_PIPELINE_H
