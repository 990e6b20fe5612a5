//===- Windows.h - The part of each row that masks leave --------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_WINDOWS_H
#define BMM_PASSES_FUSE_WINDOWS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Ends the score of the chain `op` with a `bmm.window`, if it has masks.
/// Comparisons of indices are solved for each row. Any other mask is summed up
/// by a new op before it, which equal masks share after CSE.
void addWindow(FusedOp op, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_WINDOWS_H
