//===- Convoy.h - A kernel that serves several launches ---------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_GPU_CONVOY_H
#define BMM_PASSES_LOWER_GPU_CONVOY_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// As `emitGpuFunction`, but a block first finds its launch in the convoy's
/// table. `body` gets the number of that launch's first block.
void emitConvoyFunction(KernelOp op, function_ref<void(Kernel &, Val)> body);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_CONVOY_H
