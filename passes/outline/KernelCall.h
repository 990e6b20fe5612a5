//===- KernelCall.h - A problem, parted into kernel and arguments -*- C++ -*-=//

#ifndef BMM_PASSES_OUTLINE_KERNELCALL_H
#define BMM_PASSES_OUTLINE_KERNELCALL_H

#include "passes/schedule/Resources.h"
#include "passes/schedule/Target.h"

namespace mlir::bmm {

/// Parts a scheduled problem into what is compiled into its kernel and what is
/// passed at launch. The less is compiled in, the more calls share a binary.
struct KernelCall {
  /// `partLength` is null unless the kernel writes partial sums.
  KernelCall(const Problem &problem, const Schedule &schedule,
             AffineExpr partLength, const Target &target);

  SmallVector<int64_t> sizes;
  SmallVector<Attribute> factors, modifiers, inputs, outputs;

  AffineExpr blocks;
  Footprint footprint;
  /// The flags of stream_k, and memory for it or for the library.
  int64_t flags = 0, scratchBytes = 0;
};

/// What a launch passes for a kernel's tensor map.
struct TensorMap {
  TensorMap(const Problem &problem, const Schedule &schedule,
            const Parameter &parameter);

  Type element;
  Extents sizes, strides;
  SmallVector<int64_t> box;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_OUTLINE_KERNELCALL_H
