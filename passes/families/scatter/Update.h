//===- Update.h - What the scatter kernels share ----------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_SCATTER_UPDATE_H
#define BMM_PASSES_FAMILIES_SCATTER_UPDATE_H

#include "passes/lower/Evaluator.h"

namespace mlir::bmm {

/// The update of one run. Nothing is stored until it is committed.
class Update {
public:
  Update(Kernel &kernel, const Coord &at, int64_t width);

  /// The same for updates of one row, and seldom for others.
  Val getRow() const { return run.offsets[0].to(kernel.e.getI32Type()); }
  Val belongsTo(Val owner) const;

  /// The number of its row, or -1 if it is not to be made.
  Val getIndex() const;

  Val compute() { return evaluator.getStored(op.getValue()); }

  /// Fails the call if an index is out of range and may not be skipped.
  void check() const;
  void commit(Val value) const;

private:
  Kernel &kernel;
  mutable UpdateOp op;
  Evaluator evaluator;
  TableRun run;
  Val inside;
};

/// A run of what each element starts from, in a table that starts afresh.
Val getBackground(Kernel &kernel);
/// Writes that to the run `at` some columns of a `row`.
void writeBackground(Kernel &kernel, const Coord &at, Val row);

/// Where stretch `number` starts, if rows are cut into stretches of `length`.
Coord locateStretch(Kernel &kernel, Val number, int64_t length);
Val countStretches(Kernel &kernel, int64_t length);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_SCATTER_UPDATE_H
