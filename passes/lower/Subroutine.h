//===- Subroutine.h - Code that a kernel has once, and calls ----*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_SUBROUTINE_H
#define BMM_PASSES_LOWER_SUBROUTINE_H

#include "passes/lower/Loops.h"

namespace mlir::bmm {

/// Computes element by element, from vectors of `width` to vectors of `width`.
using Elementwise =
    function_ref<Vals(Emitter &e, ArrayRef<Val> operands, int64_t width)>;

/// Gives what `compute` would, by calls of a function beside the kernel's. All
/// calls with one `purpose` and the same types share that function.
Vals callSubroutine(const Routine &routine, Emitter &e, StringRef purpose,
                    ArrayRef<Val> operands, int64_t width, Elementwise compute);

/// Calls the function that `body` fills from its parameters. All calls with one
/// `purpose` share it.
void callProcedure(const Routine &routine, const Twine &purpose,
                   ArrayRef<Val> operands,
                   function_ref<void(ArrayRef<Val>)> body);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_SUBROUTINE_H
