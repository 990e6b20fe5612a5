//===- Rounding.h - Where the last bits of a value matter -------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_ROUNDING_H
#define BMM_PASSES_LOWER_ROUNDING_H

#include "mlir/IR/Block.h"

namespace mlir::bmm {

/// The 16-bit values of a scalar region whose rounding the dialect would let us
/// skip, but where that could change a result by far more than its last bits.
/// All of their readers see them rounded, so that `x - floor(x)` is never
/// negative, and `x - max(x)` is zero somewhere.
DenseSet<Value> findRoundedValues(Block &body);

/// The values that reach the outputs only by way of a 16-bit type, and so need
/// not be as accurate as an f32.
DenseSet<Value> findNarrowValues(Block &body);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_ROUNDING_H
