//===- MainLoop.h - A warpgroup's steps along K -----------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_GPU_MAINLOOP_H
#define BMM_PASSES_LOWER_GPU_MAINLOOP_H

#include "passes/lower/gpu/Ring.h"

namespace mlir::bmm {

/// Work that hides behind the tensor cores.
struct Meanwhile {
  /// In each step. Only if the factors are multiplied as they are, and are not
  /// fp8.
  function_ref<void(Val step)> stepIssued;
  /// When the last step is under way.
  function_ref<void()> allIssued;
};

/// Multiplies a job's stages from `start` on, for the part of the tile from
/// (`row`, `column`). Returns the runs of sums.
Vals runMainLoop(Gpu &gpu, const WgmmaLayout &layout, Ring &ring,
                 const Job &job, Slot start, Val row, Val column,
                 Meanwhile meanwhile = {});

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_MAINLOOP_H
