//===- Kernels.h - What a launch means --------------------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_GPU_KERNELS_H
#define BMM_LIB_REFERENCE_GPU_KERNELS_H

#include "dialect/tile/Ops.h"
#include "lib/Runtime/Launch.h"

namespace bmmjit::reference {

/// Runs an expanded kernel warp by warp, in the memory of `launch`. It fails at
/// the first access that is out of bounds or that no wait orders, and when all
/// warps wait.
mlir::LogicalResult interpret(mlir::bmm::tile::KernelOp kernel,
                              const Launch &launch);

/// Computes what `kernel` stands for, whatever its schedule. No output may have
/// a fold.
mlir::LogicalResult interpret(mlir::bmm::KernelOp kernel, const Launch &launch);

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_GPU_KERNELS_H
