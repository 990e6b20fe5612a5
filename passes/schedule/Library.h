//===- Library.h - The epilogues that cuBLASLt has --------------*- C++ -*-===//

#ifndef BMM_PASSES_SCHEDULE_LIBRARY_H
#define BMM_PASSES_SCHEDULE_LIBRARY_H

#include "passes/analysis/Problem.h"

namespace mlir::bmm {

/// Whether the library can read or write `operand` as matrices of `rows` by
/// `columns`: one of the two is contiguous, and they do not overlap.
bool isLibraryMatrix(const Problem &problem, const Problem::Operand &operand,
                     Axis rows, Axis columns);

/// Whether the library can run all of `problem`, whose epilogue is `body`. It
/// can add a bias or a matrix to the sum, and round once. Activations are left
/// to a kernel of ours: some of its ReLUs turn NaN into 0, and its GELU states
/// no error bound.
bool hasLibraryEpilogue(const Problem &problem, Block *body);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_LIBRARY_H
