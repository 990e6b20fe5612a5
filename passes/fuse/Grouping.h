//===- Grouping.h - The groups of a block, while they grow ------*- C++ -*-===//
//
// Products and reductions are numbered in program order, and an op's *level* is
// the highest number that it depends on. An op may join the group of its level
// if all its operands of that level are members already: whatever else it needs
// has a lower level, and so cannot depend on the group. No cycle check is
// needed, and sorting by level puts the block back in order.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FUSE_GROUPING_H
#define BMM_PASSES_FUSE_GROUPING_H

#include "passes/fuse/Group.h"
#include "passes/fuse/SideProducts.h"

#include <deque>

namespace mlir::bmm {

/// Views, each with the indexing of its result.
using Views = SmallVector<std::pair<Operation *, Indexing>>;

struct Grouping {
  Grouping(Block &block, ShapeAnalysis &shapes, SideProducts beside,
           bool remarks);

  /// Whether there was no `obstacle`, which is otherwise reported.
  bool succeeds(Operation *op, StringRef obstacle,
                StringRef with = "its product") const;

  unsigned getLevel(Value value) const {
    return levelOf.lookup(value.getDefiningOp());
  }

  /// The first member of the group of `op`, or else `op`.
  Operation *getAnchor(Operation *op) const;

  void add(Group &group, Operation *op, const Indexing &indexing);
  void addViews(Group &group, const Views &views);
  void addProduct(Group &group, LoopNestOpInterface product);
  Group &makeProductGroup(LoopNestOpInterface product);

  /// The indexing of `value`, if it is a member or a view of one. The views on
  /// the way are appended to `views`.
  std::optional<Indexing> lookThroughViews(Group &group, Value value,
                                           Views &views);

  Block &block;
  ShapeAnalysis &shapes;
  SideProducts beside;
  DenseSet<Operation *> gathers, decoders;
  /// The factors that are decoded by digits, which is done once all is fused.
  DenseSet<OpOperand *> packed;
  bool remarks;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
  DenseMap<Operation *, unsigned> levelOf;
  /// The level that was open where an op stands, if it can open none.
  DenseMap<Operation *, unsigned> latestLevelOf;
  /// The first op that updates each tensor, or a view of it.
  DenseMap<Value, Operation *> updateOf;
};

Indexing addLoops(Group &group, ArrayRef<AffineExpr> sizes);

/// Lets the dimension of `shape` that `indexing` has no loop for follow the
/// group's row. False if it cannot, or if a loop then stands twice.
bool fillIn(const Group &group, Indexing &indexing, ArrayRef<AffineExpr> shape);

inline bool hasTables(PointwiseOp op) {
  return llvm::any_of(op.getInputsMutable(), isTable);
}

/// Walks forwards. Each product and reduction starts a group or joins one, and
/// takes the ops that follow it as its epilogue.
void growEpilogues(Grouping &all);

/// Walks backwards, and moves each remaining op into the one group that uses
/// it: into its prologue, if that use is as a factor.
void placeProducers(Grouping &all);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_GROUPING_H
