//===- FreshTables.h - Scatters over a constant, with no fill ---*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_FRESHTABLES_H
#define BMM_PASSES_FUSE_FRESHTABLES_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// The gradient of a gather adds its updates to zeros. If that sum is then
/// added to a tensor, they go straight into that one. Else, `onGpu`, a scatter
/// over a constant starts afresh, and sums rows in the type that is wanted of
/// them.
class FreshTables {
public:
  FreshTables(Block &block, ShapeAnalysis &shapes, bool onGpu);

  /// Marks their updates, once they are fused.
  void finish();

private:
  SmallVector<std::pair<AllocateOp, TypedAttr>> tables;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_FRESHTABLES_H
