//===- Inserts.h - Inserts that leave nothing of their dest -----*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_INSERTS_H
#define BMM_PASSES_FUSE_INSERTS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Where slices that lie side by side, or are interleaved, replace all of a
/// constant, writes them as a concat, which its readers can take apart.
void concatenateInserts(Block &block, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_INSERTS_H
