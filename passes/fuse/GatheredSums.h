//===- GatheredSums.h - Short sums of rows that are looked up ---*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_GATHEREDSUMS_H
#define BMM_PASSES_FUSE_GATHEREDSUMS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Where long rows are scattered over a constant and then summed, scatters just
/// their numbers, and looks the rows up.
void invertScatters(Block &block, ShapeAnalysis &shapes);

/// Writes out each fused sum of a few terms that are looked up, which then
/// never reach memory.
void unrollGatheredSums(Block &block, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_GATHEREDSUMS_H
