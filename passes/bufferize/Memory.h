//===- Memory.h - Who reads and writes each buffer --------------*- C++ -*-===//

#ifndef BMM_PASSES_BUFFERIZE_MEMORY_H
#define BMM_PASSES_BUFFERIZE_MEMORY_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// The tensors that lie in each buffer, of the ops that have been added so far.
class Memory {
public:
  explicit Memory(ShapeAnalysis &shapes) : shapes(shapes) {}

  void add(Value tensor);

  /// Whether the function may change `tensor`, and no two of its elements lie
  /// in one place.
  bool isWritable(Value tensor);

  /// Whether an op after `writer` needs what the buffer of `tensor` held before
  /// `writer` changed that tensor, or a part of it.
  bool isReadAfter(Value tensor, Operation *writer);

  /// The operands by which ops from `first` up to `end`, and not that one, read
  /// or write the buffer of `tensor`.
  SmallVector<OpOperand *> getAccesses(Value tensor, Operation *first,
                                       Operation *end);

private:
  /// The uses of a buffer's tensors.
  SmallVector<OpOperand *> getUses(Value buffer);
  /// Whether `insert` replaces all of `tensor`.
  bool replaces(InsertOp insert, Value tensor);

  ShapeAnalysis &shapes;
  DenseMap<Value, SmallVector<Value>> tensors;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_BUFFERIZE_MEMORY_H
