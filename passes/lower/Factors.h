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

/// A run of one factor. Its loads start when it is made.
class FactorRun {
public:
  FactorRun(Kernel &kernel, unsigned factor, const Coord &at, Axis axis,
            int64_t width, bool insideK);

  /// The run, in the type that is multiplied.
  Val get() const;

private:
  Val applyPrologue(Val run) const;

  Kernel *kernel;
  unsigned factor;
  int64_t width;
  /// The pieces of each term, and of each modifier.
  SmallVector<Vals, 1> terms, modifiers;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_FACTORS_H
