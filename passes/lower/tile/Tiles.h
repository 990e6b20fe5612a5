//===- Tiles.h - The steps from tile kernels to NVVM ------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_TILE_TILES_H
#define BMM_PASSES_LOWER_TILE_TILES_H

#include "dialect/tile/Ops.h"

namespace mlir::bmm::tile {

/// Replaces rings, slots and places by barriers and arithmetic.
LogicalResult expand(KernelOp kernel);

/// Expands `kernel`, and replaces it by a module with its function.
LogicalResult lowerToNVVM(KernelOp kernel);

} // namespace mlir::bmm::tile

#endif // BMM_PASSES_LOWER_TILE_TILES_H
