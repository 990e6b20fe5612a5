//===- Braids.h - Products that share their scores --------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_BRAIDS_H
#define BMM_PASSES_FUSE_BRAIDS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Finds products whose results only serve, after pointwise ops, as factors of
/// others, where there are several of either. Each of the later products then
/// computes the earlier ones again, and those with the same rows share an op.
void formBraids(Block &block, ShapeAnalysis &shapes, bool remarks);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_BRAIDS_H
