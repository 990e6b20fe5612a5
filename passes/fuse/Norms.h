//===- Norms.h - Row ops that a thin product runs as it loads ---*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_NORMS_H
#define BMM_PASSES_FUSE_NORMS_H

#include "dialect/Ops.h"

namespace mlir::bmm {

/// Makes each row op of a few rows, such as a norm, the prologue of the fused
/// products that sum along those rows, if nothing else uses it.
void foldNormsIntoFactors(Block &block);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_NORMS_H
