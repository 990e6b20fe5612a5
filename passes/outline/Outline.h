//===- Outline.h - From scheduled ops to kernels and launches ---*- C++ -*-===//

#ifndef BMM_PASSES_OUTLINE_OUTLINE_H
#define BMM_PASSES_OUTLINE_OUTLINE_H

#include "dialect/Ops.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::bmm {

/// Replaces each `bmm.fused` by launches of `bmm.kernel` ops, after
/// `--bmm-split`.
LogicalResult outlineKernels(ModuleOp module);

/// A name that tells a profiler's reader what the kernel does.
std::string getKernelName(KernelOp kernel);

} // namespace mlir::bmm

#endif // BMM_PASSES_OUTLINE_OUTLINE_H
