//===- Terms.h - Short sums that a product takes as it loads ----*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_TERMS_H
#define BMM_PASSES_FUSE_TERMS_H

#include "dialect/Ops.h"

namespace mlir::bmm {

/// Moves each short sum that only serves as a factor into its fused products,
/// as a loop of that factor's own. `einsum("sk,tk->")` is then one pass.
void foldSumsIntoFactors(Operation *root);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_TERMS_H
