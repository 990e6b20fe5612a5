//===- Pairs.h - Decoding weights with few instructions ---------*- C++ -*-===//
//
// A GPU converts integers slowly, but a small one can be added to the bits of a
// power of two whose last place is 1. It also adds and multiplies two 16-bit
// floats at once. So `(code - 8) * scale` is, for two codes in bf16:
//
//     bits = 0x43004300 + first + (second << 16)      128 + code
//     bits = bits - 136
//     bits = bits * scale
//
// That rounds after each op, as the ops of a framework do.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_PAIRS_H
#define BMM_PASSES_LOWER_PAIRS_H

#include "passes/lower/Evaluator.h"

namespace mlir::bmm {

/// The least and the most that an integer can be.
struct Span {
  int64_t least, most;

  bool isWithin(int64_t bound) const {
    return least >= -bound && most <= bound;
  }
};

/// That of the integer that `op` converts to a float, if it does and that fits
/// in 32 bits.
std::optional<Span> findSpan(Operation *op);

/// The f32 values of `integers`, whose `span` is below 2^23 long.
Val widenSmall(const Target &target, Val integers, Span span);

/// `value`, of 16 bits, by such instructions. Null unless it is a formula of
/// small integers or codes that are looked up.
Val evaluateInPairs(Evaluator &evaluator, const Routine &routine, Value value,
                    int64_t width);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_PAIRS_H
