//===- Merger.h - An op that moves into one with other loops ----*- C++ -*-===//
//
// The *host* keeps its loops. A tensor that both ops go through says what the
// *guest's* are in terms of those:
//
//     host    y[b, t, c] = ...                  b t    c
//     guest   s[j] = sum of y[i, j]             i      j
//     guest   q[b, t, g, e] = f(y[b, t, g, e])  b t    g e
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_SCHEDULE_MERGER_H
#define BMM_PASSES_SCHEDULE_MERGER_H

#include "passes/analysis/Shapes.h"
#include "passes/fuse/IterationSpace.h"

namespace mlir::bmm {

/// Adds the uses of `tensor` and of its views, but for those by views.
void collectReads(Value tensor, SmallVectorImpl<OpOperand *> &reads);

/// Erases `op`, which nothing reads but views.
void eraseWithViews(Operation *op);

/// A guest with a lone factor becomes a fold. One that is a row op has each
/// `bmm.across` become a `bmm.within`.
class Merger {
public:
  Merger(FusedOp host, FusedOp guest, ShapeAnalysis &shapes);

  /// The op that does the work of both, in a block of its own. Null if there
  /// can be none.
  FusedOp build();
  /// Puts it in the host's place, and erases the two.
  void commit();

private:
  struct Slot {
    Value tensor;
    AffineMap map;
    /// What the new region has for an element.
    Value element;
  };
  /// The sizes and the map of one of the guest's tensors, over the host's
  /// loops.
  struct Restated {
    Extents sizes;
    AffineMap map;
  };

  Extents getStrides(Value tensor, AffineMap map);
  bool alignLoops(const Slot &shared, OpOperand &use);
  std::optional<Restated> restate(AffineMap map, bool isResult);
  Value read(OpOperand &use);
  bool addFold(ValueRange arguments);
  bool addRuns(ValueRange arguments);
  bool addResult(OpResult result, Value element);
  bool findRow();
  FusedOp create(ValueRange arguments);
  bool isStillRead(Value result) const;
  bool findEarlyViews(Operation *source);

  FusedOp host, guest, merged;
  ShapeAnalysis &shapes;
  Block scratch;
  Region body;
  ImplicitLocOpBuilder b, scalar;
  IterationSpace space;
  Indexing hostLoops, guestLoops;
  /// The host's loop whose last part is the guest's row, and that row's length.
  unsigned row = 0;
  int64_t length = 0;
  /// The inputs and results of the new op. A result names the one that it
  /// replaces.
  SmallVector<Slot> inputs, results;
  DenseMap<Value, RankedTensorType> types;
  /// The views of the guest's results that stand before the host.
  SmallVector<Operation *> earlyViews;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_MERGER_H
