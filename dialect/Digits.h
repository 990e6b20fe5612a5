//===- Digits.h - Indices that are digits of a loop's counter ---*- C++ -*-===//
//
// A packed word serves several iterations of a loop, and a scale a whole group
// of them. With a loop k, two codes to a byte and 128 to a group:
//
//     the byte    k floordiv 2
//     its half    k mod 2
//     the scale   k floordiv 128
//
//===----------------------------------------------------------------------===//

#ifndef BMM_DIALECT_DIGITS_H
#define BMM_DIALECT_DIGITS_H

#include "mlir/IR/AffineExpr.h"
#include "mlir/Support/LLVM.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/MathExtras.h"

namespace mlir::bmm {

/// `((loop floordiv every) mod period) * scale`. A `period` of 0 is none.
struct Digit {
  unsigned loop;
  int64_t every = 1, period = 0, scale = 1;

  bool operator==(const Digit &) const = default;

  /// The values that it takes in the first `size` iterations.
  int64_t count(int64_t size) const {
    int64_t all = llvm::divideCeilSigned(size, every);
    return period ? std::min(all, period) : all;
  }
};

/// A sum of digits.
struct Digits : SmallVector<Digit, 2> {
  using SmallVector::SmallVector;

  /// Nothing if `index` has another form.
  static std::optional<Digits> parse(AffineExpr index);
  AffineExpr build(MLIRContext *context) const;

  /// Joins neighbours, and drops what never changes in loops of these `sizes`.
  void simplify(ArrayRef<int64_t> sizes);
  /// Whether it is just the counter of one loop.
  bool isPlain() const { return size() == 1 && front() == Digit{front().loop}; }
  /// The largest value in loops of these `sizes`, if no scale is negative.
  int64_t getLast(ArrayRef<int64_t> sizes) const;

  // These take all digits to be of one loop, and none to mean its counter.

  int64_t at(int64_t iteration) const;
  /// One more than the largest value in the first `size` iterations.
  int64_t getExtent(int64_t size) const;
  /// It can change only at multiples of this.
  int64_t getStep() const;
  /// Whether `at(first + i)` is `at(first) + at(i)` for each `i` below
  /// `length`, if that divides `first`.
  bool isAdditiveOver(int64_t length) const;
  /// Whether it repeats after `length` iterations.
  bool repeatsAfter(int64_t length) const;
  /// Whether it names new elements in order and with no gaps, by powers of two
  /// within `length` iterations.
  bool isDenseOver(int64_t length) const;
};

} // namespace mlir::bmm

#endif // BMM_DIALECT_DIGITS_H
