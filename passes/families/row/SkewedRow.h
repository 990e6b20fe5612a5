//===- SkewedRow.h - Vectors in a row that is not aligned -------*- C++ -*-===//
//
// Runs start at aligned addresses, and so the first starts before the row:
//
//     memory   |..abcdef|ghijklmn|op......|
//     N        -2       6        14
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_ROW_SKEWEDROW_H
#define BMM_PASSES_FAMILIES_ROW_SKEWEDROW_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// `at`, moved back along N to where a run of the kernel's `skew` is aligned.
Coord alignRun(Kernel &kernel, const Coord &at);

/// The runs at `places` of one row. What lies outside the row is arbitrary.
Vals loadSkewedRuns(Kernel &kernel, const Operand &input,
                    ArrayRef<Coord> places);

/// The scalar that the elements of `run` inside the row combine to.
Val reduceSkewedRun(Kernel &kernel, const Coord &at, Val run,
                    Combiner combiner);

/// Stores the elements of `run` that lie inside the row.
void storeSkewedRun(Kernel &kernel, const Operand &output, const Coord &at,
                    Val run);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_ROW_SKEWEDROW_H
