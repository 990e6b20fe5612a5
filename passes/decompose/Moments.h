//===- Moments.h - A mean and a variance that do not cancel -----*- C++ -*-===//

#ifndef BMM_PASSES_DECOMPOSE_MOMENTS_H
#define BMM_PASSES_DECOMPOSE_MOMENTS_H

#include "passes/decompose/Algebra.h"

namespace mlir::bmm::decomposing {

/// They are taken about a first guess at the mean. A mean that is summed is off
/// in its last bits, and they are all that is left of a row that varies little.
/// The `rest`, which is the mean of the differences from the guess, makes up
/// for them.
struct Moments {
  /// Over the dimensions that `a` reduces.
  static Moments take(Algebra &a, Value x);
  /// Where a row-major `x` would be read for each sum, this takes those of
  /// chunks that a row op can hold, and merges them.
  static Moments takeInChunks(Algebra &a, Value x);

  Value guess, rest, variance;
  /// The differences, unless chunks were merged.
  Value near;
};

} // namespace mlir::bmm::decomposing

#endif // BMM_PASSES_DECOMPOSE_MOMENTS_H
