//===- Group.h - The ops of one future bmm.fused ----------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_GROUP_H
#define BMM_PASSES_FUSE_GROUP_H

#include "passes/fuse/IterationSpace.h"

namespace mlir::bmm {

/// At most one product, with pointwise ops and the views between them.
struct Group {
  /// The most ops of a fused region, and the most tensors that it reads. They
  /// bound the time to compile a kernel, and the size of its parameters.
  static constexpr size_t kMaxScalarOps = 512, kMaxInputs = 16;

  IterationSpace space;
  /// A product or a reduction.
  LoopNestOpInterface product;
  Indexing productLoops;

  /// The members, each after those that it uses.
  SmallVector<Operation *> ops;
  /// The indexing of each member's result.
  DenseMap<Value, Indexing> indexings;
  /// The tensors that pointwise members read from outside.
  DenseSet<Value> inputs;
  size_t scalarOps = 0;

  /// The indexing of `op`'s operand `operand`, were `op` indexed by `result`.
  static Indexing getOperandIndexing(PointwiseOp op, unsigned operand,
                                     const Indexing &result) {
    return compose(op.getLoopMaps()[operand], result);
  }

  /// Replaces the members by one `bmm.fused`, where the last of them stands.
  /// All of the group's operands must be defined before it, and all its users
  /// after.
  void emit();
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_GROUP_H
