//===- Factors.h - Reading what is multiplied -------------------*- C++ -*-===//
//
// A factor's elements may be sums of terms, widened, or the work of a prologue.
// What lies past the end of K is not zero: a family masks it after this.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_FACTORS_H
#define BMM_PASSES_LOWER_FACTORS_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// Reads runs of `width` elements of one factor.
class FactorReader {
public:
  struct Source {
    const Operand &operand;
    /// The type that is multiplied.
    Type type;
    /// If there is one, it yields the factor as its value number `yielded`. It
    /// takes an element of each factor, and then of each of `modifiers`.
    Block *prologue;
    unsigned yielded;
    ArrayRef<Operand> modifiers;
  };

  FactorReader(const Loops &loops, Source source, Axis axis, int64_t width);
  FactorReader(Kernel &kernel, unsigned factor, Axis axis, int64_t width);

  /// Starts the loads of the run from `at`: the pieces of each term, and of
  /// each modifier.
  Vals load(const Coord &at, bool insideK) const;
  /// The run of those `pieces`, in the type that is multiplied. A `wide` one
  /// has the sums' type if it is a float, and lacks a last rounding that is
  /// optional.
  Val finish(ArrayRef<Val> pieces, bool wide = false) const;

  Val read(const Coord &at, bool insideK, bool wide = false) const {
    return finish(load(at, insideK), wide);
  }

  /// Says what the first of the prologue's reductions came to, for the one row
  /// that is read. While one is left, a run is of that one's terms.
  FactorReader &given(ArrayRef<Val> scalars) {
    totals = scalars;
    return *this;
  }

private:
  ArrayRef<Val> totals;
  const Loops &loops;
  Source source;
  Axis axis;
  int64_t width;
  /// The modifiers that this factor's prologue reads.
  SmallVector<unsigned> modifiers;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_FACTORS_H
