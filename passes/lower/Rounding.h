//===- Rounding.h - Where the last bits of a value matter -------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_ROUNDING_H
#define BMM_PASSES_LOWER_ROUNDING_H

#include "passes/lower/Emitter.h"

namespace mlir::bmm {

/// A value is one value: if any reader sees a 16-bit value rounded, all do. So
/// `x - floor(x)` is never negative, `x - max(x)` is zero somewhere, and what a
/// kernel stores is what it reads on. These are the values of a scalar region
/// that must be rounded for that, though the dialect would let us skip it.
DenseSet<Value> findRoundedValues(Block &body);

/// The values that reach the outputs only by way of a 16-bit type, and so need
/// not be as accurate as an f32. Outputs that are `rough` count as such.
DenseSet<Value> findNarrowValues(Block &body, bool rough);

/// An f32 that rounds to the same 16-bit value as the f64 `wide` does. The
/// nearest f32 would not: it may be a tie, where `wide` is none.
Val roundToOdd(Val wide);

/// Likewise for `integer`, of 32 or 64 bits.
Val roundToOdd(Val integer, bool isSigned);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_ROUNDING_H
