//===- RowAnalysis.h - Where the row ops of a block will be -----*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_ROWANALYSIS_H
#define BMM_PASSES_FUSE_ROWANALYSIS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Whether `op` is pointwise, or a view of all of its input.
bool isElementwise(Operation *op);

/// Looks ahead for fusion, which walks forwards. A *row op* reduces each row,
/// and uses the total all along that row. On a GPU, rows that are not
/// contiguous must be short.
class RowAnalysis {
public:
  RowAnalysis(Block &block, ShapeAnalysis &shapes);

  /// Whether `value` is broadcast, at once or after pointwise ops.
  bool isRepeated(Value value) const { return repeated.contains(value); }

  /// Whether `op` is the reduction of a row op.
  bool reducesRow(Operation *op) const { return reductions.contains(op); }

  /// Whether all that is computed from `op` goes into later row ops.
  bool feedsOnlyRows(Operation *op) const { return feeders.contains(op); }

  /// Whether `op` only serves ops that also need slices of its input, as in a
  /// rotary embedding. That input is written in any case.
  bool awaitsSlices(Operation *op) const { return awaiting.contains(op); }

  /// For what is computed element by element, the strides of what that reads.
  Extents getStrides(Value tensor) const {
    return inherited.lookup_or(tensor, shapes.getLayout(tensor).strides);
  }

private:
  void findAwaiting(Block &block);
  void findRepeated(Block &block);
  void findReductions(Block &block);
  void findFeeders(Block &block);

  ShapeAnalysis &shapes;
  DenseMap<Value, Extents> inherited;
  DenseSet<Value> repeated;
  DenseSet<Operation *> reductions, feeders, awaiting;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_ROWANALYSIS_H
