//===- NarrowProducts.h - Products of 8-bit floats --------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_NARROWPRODUCTS_H
#define BMM_PASSES_FUSE_NARROWPRODUCTS_H

#include "dialect/Ops.h"

namespace mlir::bmm {

/// Writes each product of 8-bit floats as one of bf16, which is exact, and
/// which every family has. The casts become prologues,
/// which wgmma recognises and leaves out.
void widenNarrowProducts(Operation *root);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_NARROWPRODUCTS_H
