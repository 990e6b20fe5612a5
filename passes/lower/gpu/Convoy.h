//===- Convoy.h - A function that serves several launches -------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_GPU_CONVOY_H
#define BMM_PASSES_LOWER_GPU_CONVOY_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// Writes the code of a launch, given the number of its first block.
using LaunchEmitter = function_ref<void(Kernel &, Val)>;

/// As `emitGpuFunction`, but a block first finds its launch in the convoy's
/// table. That has any number of launches of `op`,
void emitConvoyFunction(KernelOp op, LaunchEmitter body);
/// or one of each of `ops`.
void emitConvoyFunction(ArrayRef<KernelOp> ops, LaunchEmitter body);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_CONVOY_H
