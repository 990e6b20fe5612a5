//===- Pads.h - Slices in a constant, with no fill --------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_PADS_H
#define BMM_PASSES_FUSE_PADS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Writes each insert into a constant as a *pad*: a lookup of the update, which
/// falls back on the constant. So does a concat with a constant part, unless it
/// becomes a choice.
void padInserts(Block &block, ShapeAnalysis &shapes);

/// Where a fused op pads a tensor by less than its size, it computes that
/// tensor itself, unless that takes a product.
void computeInPads(Block &block, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_PADS_H
