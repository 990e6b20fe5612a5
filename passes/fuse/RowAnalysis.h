//===- RowAnalysis.h - Where the row ops of a block will be -----*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_ROWANALYSIS_H
#define BMM_PASSES_FUSE_ROWANALYSIS_H

#include "dialect/Ops.h"

namespace mlir::bmm {

/// Looks ahead for fusion, which walks forwards. A *row op* reduces each row,
/// and uses the total all along that row.
class RowAnalysis {
public:
  explicit RowAnalysis(Block &block);

  /// Whether `value` is broadcast, at once or after pointwise ops.
  bool isRepeated(Value value) const { return repeated.contains(value); }

  /// Whether `op` is the reduction of a row op.
  bool reducesRow(Operation *op) const;

  /// Whether all that is computed from `op` goes into later row ops.
  bool feedsOnlyRows(Operation *op) const { return feeders.contains(op); }

  /// Whether `op` only serves ops that also need slices of its input, as in a
  /// rotary embedding. That input is written in any case.
  bool awaitsSlices(Operation *op) const { return awaiting.contains(op); }

private:
  void findAwaiting(Block &block);
  void findRepeated(Block &block);
  void findFeeders(Block &block);

  DenseSet<Value> repeated;
  DenseSet<Operation *> feeders, awaiting;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_ROWANALYSIS_H
