//===- MainLoop.h - A warpgroup's steps along K -----------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_WGMMA_MAINLOOP_H
#define BMM_PASSES_FAMILIES_WGMMA_MAINLOOP_H

#include "passes/families/tiled/WarpTile.h"
#include "passes/families/wgmma/Ring.h"

namespace mlir::bmm {

/// Work that hides behind the tensor cores.
struct Meanwhile {
  /// In each step. Only if the factors are multiplied as they are, and are not
  /// fp8.
  function_ref<void(Val step)> stepIssued;
  /// When the last step is under way.
  function_ref<void()> allIssued;
};

/// Multiplies a job's stages from `slot` on. Returns the sums of each product.
Vals runMainLoop(const WarpTile &tile, const WgmmaLayout &layout, Ring &ring,
                 const Job &job, Val slot, Meanwhile meanwhile = {});

void emitWgmmaKernel(TileKernel &kernel);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_WGMMA_MAINLOOP_H
