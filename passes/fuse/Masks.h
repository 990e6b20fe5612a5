//===- Masks.h - The values that can hide a chain's score -------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_MASKS_H
#define BMM_PASSES_FUSE_MASKS_H

#include "dialect/Chain.h"
#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Beside any score that is not as low, one up to this has the weight 0.
constexpr double kHidingScore = -1e30;

/// A condition, or a number that is added to the score.
struct Mask {
  Value value;
  /// What it is where it changes nothing.
  TypedAttr neutral;
  /// Whether what it hides has no weight even if it hides a whole row.
  bool absolute;
  /// Of a number: the highest that hides.
  double hiding = kHidingScore;
};

/// No spelling is matched: a value is a mask if the weight comes to 0 with it.
SmallVector<Mask> findMasks(FusedOp op, const Chain &chain,
                            ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_MASKS_H
