//===- Fission.h - Taking a fused op apart again ----------------*- C++ -*-===//
//
// Fusion knows nothing of targets, and takes all that it can. Scheduling weighs
// each such op against its parts.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_SCHEDULE_FISSION_H
#define BMM_PASSES_SCHEDULE_FISSION_H

#include "dialect/Ops.h"

namespace mlir::bmm {

struct Fission {
  /// What was taken out, for a remark.
  StringRef part;
  /// In order. They stand before the op, and may be taken apart in turn.
  SmallVector<FusedOp> ops;
  /// What they give for the op's results.
  SmallVector<Value> results;
};

/// Ops that do what `op` does, without the first of these that it has: a
/// braid's or row op's folds, a chain's last product, a side product, one
/// prologue, sibling products, or a product's folds.
std::optional<Fission> takeApart(FusedOp op);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_FISSION_H
