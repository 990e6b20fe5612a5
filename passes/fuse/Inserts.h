//===- Inserts.h - Inserts into a constant, as concatenations ---*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_INSERTS_H
#define BMM_PASSES_FUSE_INSERTS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Those of which `op` replaces just a part, or in another order.
SmallVector<int64_t> findCutDimensions(InsertOp op, ShapeAnalysis &shapes);

/// Where slices of a constant are replaced, side by side or interleaved, writes
/// them and what is left of it as a concat, which its readers can take apart.
void concatenateInserts(Block &block, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_INSERTS_H
