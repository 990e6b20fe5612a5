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

/// Ops that do what `op` does, without its chain, or else without one prologue,
/// or else without its sibling products, or else without its reductions.
/// Nothing if it has none of these.
std::optional<Fission> takeApart(FusedOp op);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_FISSION_H
