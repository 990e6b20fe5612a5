//===- NarrowProducts.h - Products of 8-bit factors -------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_NARROWPRODUCTS_H
#define BMM_PASSES_FUSE_NARROWPRODUCTS_H

#include "dialect/Ops.h"

namespace mlir::bmm {

/// Writes each product of 8-bit floats as one of bf16, and each of i8 as one of
/// f64. Both are exact, and every family has them. The casts become prologues,
/// which wgmma recognises and leaves out.
void widenNarrowProducts(Operation *root);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_NARROWPRODUCTS_H
