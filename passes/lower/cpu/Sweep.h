//===- Sweep.h - Asking for memory before it is needed ----------*- C++ -*-===//
//
// Hardware prefetchers stop at each page, follow no masked loads, and fall
// behind a long loop body. On Zen 5, asking a page ahead doubles such a loop's
// speed.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_CPU_SWEEP_H
#define BMM_PASSES_LOWER_CPU_SWEEP_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm::cpu {

/// The order in which a kernel goes through its operands: in lines of `length`
/// along `inner`, which follow each other along `outer`.
struct Sweep {
  Kernel &kernel;
  Axis inner, outer;
  Val length;

  /// The elements of `operand` from a run to the one that is about a page
  /// later, if `together` lines are taken at once.
  Val getLead(const Operand &operand, int64_t together = 1) const;

  /// Asks for what follows the run at `at` by that lead, in each of `operands`
  /// that lies along the lines and is not repeated.
  void prefetch(ArrayRef<Operand> operands, const Coord &at,
                int64_t width) const;
};

} // namespace mlir::bmm::cpu

#endif // BMM_PASSES_LOWER_CPU_SWEEP_H
