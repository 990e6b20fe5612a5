//===- FreshTables.h - Scatters over a constant, with no fill ---*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_FRESHTABLES_H
#define BMM_PASSES_FUSE_FRESHTABLES_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// The gradient of a gather adds its updates to zeros. If that sum is then
/// added to a tensor, they go straight into that one. Else, `onGpu`, a scatter
/// over a constant gets a table with nothing in it, and sums rows in the type
/// that is wanted of them.
void startTablesAfresh(Block &block, ShapeAnalysis &shapes, bool onGpu);

/// What the update of such a table must start from, or null. Until this is
/// asked, the table's allocation bears it.
TypedAttr takeFreshStart(ScatterOp op);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_FRESHTABLES_H
