//===- Chains.h - Choosing the products that share a kernel -----*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_CHAINS_H
#define BMM_PASSES_FUSE_CHAINS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Replaces by one `bmm.fused` each product whose result only serves, after
/// pointwise ops and reductions, as a factor of another.
/// A CPU also takes f32, and gains only where a reduction lies between.
void formChains(Block &block, ShapeAnalysis &shapes, bool onCpu, bool remarks);

/// Whether `tensor` may be the result of a chain, or follow from one pointwise.
bool mayEndChain(Value tensor, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_CHAINS_H
