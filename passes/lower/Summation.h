//===- Summation.h - Long sums that do not drift ----------------*- C++ -*-===//
//
// A running sum loses a little more of each term as it grows. So terms are
// added plainly only within a short block. Each block's sum then joins the
// total, and the next block starts from what that addition dropped, as in
// Kahan's summation. The error does not grow with the number of blocks.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_SUMMATION_H
#define BMM_PASSES_LOWER_SUMMATION_H

#include "dialect/Attributes.h"
#include "passes/lower/Emitter.h"

namespace mlir::bmm {

/// As many as keep a block's own error within about one unit in its last place.
constexpr int64_t kTermsPerBlock = 8;

/// A loop from `begin` to `end`, with `stepsPerBlock` steps in each block.
struct BlockedLoop {
  Val begin, end;
  int64_t step, stepsPerBlock;
};

/// Reduces terms into `totals`, each under its own of `combiners`. `addStep`
/// combines the terms at `index` into `partial`, and returns that.
Vals reduceInBlocks(const BlockedLoop &loop, ArrayRef<Combiner> combiners,
                    ArrayRef<Val> totals,
                    function_ref<Vals(Val index, Vals partial)> addStep);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_SUMMATION_H
