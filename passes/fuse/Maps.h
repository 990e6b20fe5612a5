//===- Maps.h - Pointwise ops that share a kernel ---------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_MAPS_H
#define BMM_PASSES_FUSE_MAPS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Merges fused ops that are only pointwise, and that no other kernel stands
/// between: one with the op that reads its results first or reads the same
/// tensor, and those of a single element with each other, as in an optimizer's
/// step.
LogicalResult mergeMaps(func::FuncOp function);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_MAPS_H
