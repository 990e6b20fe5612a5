//===- ScatteredSums.h - Sums of updates that need no zeros -----*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_SCATTEREDSUMS_H
#define BMM_PASSES_FUSE_SCATTEREDSUMS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// The gradient of a gather adds its updates to zeros. If that sum is then
/// added to a tensor, they go straight into that one. Else, `onGpu`, rows
/// are summed afresh, in the type that is wanted of them.
class ScatteredSums {
public:
  ScatteredSums(Block &block, ShapeAnalysis &shapes, bool onGpu);

  /// Marks their updates, once they are fused.
  void finish();

private:
  SmallVector<AllocateOp> tables;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_SCATTEREDSUMS_H
