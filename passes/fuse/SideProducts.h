//===- SideProducts.h - Short products beside long ones ---------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_SIDEPRODUCTS_H
#define BMM_PASSES_FUSE_SIDEPRODUCTS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// A short product whose result pointwise ops join with that of a far longer
/// one, its *host*, can run in the host's epilogue. A low-rank adapter is such
/// a case.
struct SideProducts {
  /// Finds them, and delays each host until the factors of its side are there.
  static SideProducts arrange(Block &block, ShapeAnalysis &shapes);

  DenseSet<Operation *> sides, hosts;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_SIDEPRODUCTS_H
