//===- Recompute.h - Values that are cheaper to repeat ----------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_RECOMPUTE_H
#define BMM_PASSES_FUSE_RECOMPUTE_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Whether all that `op` does is to cast its one input to a wider float.
bool onlyWidens(PointwiseOp op);

/// Gives each reader its own copy of a short formula of iotas and single
/// elements, which would otherwise be a kernel.
/// The same goes for a float that is widened, so that only the narrow one is in
/// memory, and for an argument that is normalized with known statistics.
void recomputeCheapValues(Block &block, ShapeAnalysis &shapes);

/// Gives each of the kernels that take a pass over a value, such as
/// those of a variance, its own copy of that value's formula, if that takes
/// less time than to store it.
void recomputeForEachPass(Block &block, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_RECOMPUTE_H
