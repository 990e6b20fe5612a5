//===- Gathers.h - Rows that are gathered, as their numbers -----*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_GATHERS_H
#define BMM_PASSES_FUSE_GATHERS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// A tensor whose rows, along its last dimension, are looked up in a dense
/// buffer, as a paged cache's are. The same ops, applied to the places of that
/// buffer's elements, give the number of each row and check the indices.
class Gather {
public:
  static std::optional<Gather> match(Value tensor, ShapeAnalysis &shapes);

  /// The buffer as a matrix.
  Value createTable(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes) const;
  /// Like the tensor, with one `i32` in place of each row.
  Value createRows(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes) const;

private:
  PointwiseOp op;
  Value buffer;
  /// The views of the buffer and those of the op's result, the last one first.
  SmallVector<Operation *> before, after;
  int64_t width = 0;
};

/// Has each lhs of grouped products that is a `Gather` looked up by the numbers
/// of its rows. Returns those lookups, which a prologue can do.
DenseSet<Operation *> numberGatheredRows(Block &block, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_GATHERS_H
