//===- Group.h - The ops of one future bmm.fused ----------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_GROUP_H
#define BMM_PASSES_FUSE_GROUP_H

#include "passes/analysis/Shapes.h"
#include "passes/fuse/IterationSpace.h"

namespace mlir::bmm {

/// The indexing of the input of a transpose or a reshape, given its result's.
std::optional<Indexing> invertView(Operation *view, const Indexing &indexing,
                                   IterationSpace &space,
                                   ShapeAnalysis &shapes);

/// A tensor once each of its loops has a dimension.
struct Expanded {
  Extents sizes;
  SmallVector<int64_t> shape;
  AffineMap map;
};
Expanded expand(const IterationSpace &space, ShapeAnalysis &shapes,
                Value tensor, const Indexing &indexing, unsigned indexed = 0);

/// The members of a fused op, and how each is indexed. It grows from a product,
/// a reduction, the reduction of a row op, a scatter or a pointwise op.
struct Group {
  /// The most ops of a fused region, and the most tensors that it reads and
  /// writes. They bound a kernel's registers, and the time to compile it.
  static constexpr size_t kMaxScalarOps = 512, kMaxInputs = 16,
                          kMaxOutputs = 16;
  /// Whether so much is within those, and within a kernel's parameters.
  static bool fits(size_t scalars, size_t reads, size_t writes, size_t loops,
                   size_t products = 0);

  IterationSpace space;
  /// Products of one lhs, or one reduction; none in a pointwise or row op.
  SmallVector<LoopNestOpInterface, 1> products;
  Indexing productLoops;
  /// In a row op, the loop that is reduced.
  LoopList row;
  /// In a scatter, the loop that is kept in order.
  LoopList ordered;
  unsigned level = 0;

  /// The members, each after those that it uses.
  SmallVector<Operation *> ops;
  /// The indexing of each member's result.
  DenseMap<Value, Indexing> indexings;
  /// The loops that each reduction, or side product, inside the region
  /// combines.
  DenseMap<Operation *, LoopList> reductions;
  /// The members of the prologue, and the factor that each leads to.
  DenseMap<Operation *, unsigned> prologue;
  /// The tensors that pointwise members read from outside.
  DenseSet<Value> inputs;
  size_t scalarOps = 0;

  /// Whether the limits, and that of a kernel's parameters, hold if `op` joins.
  bool hasRoom(Operation *op) const;

  /// The indexing with which a member that is no view reads an operand.
  Indexing getIndexing(OpOperand &use) const;

  /// Where `use` should read instead, if a reshape on the way would take a copy
  /// and splitting loops spares it. Else what it reads.
  std::pair<Value, Indexing> lookBehindCopies(OpOperand &use,
                                              ShapeAnalysis &shapes);

  /// Whether a value with `indexing` is as large as the product.
  bool isWhole(const Indexing &indexing) const {
    return space.flatten(indexing).size() ==
           space.flatten(indexings.at(products[0]->getResult(0))).size();
  }

  /// Replaces the members by one `bmm.fused`, where the last of them stands.
  /// All of the group's operands must be defined before it, and all its users
  /// after.
  void emit(ShapeAnalysis &shapes);
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_GROUP_H
