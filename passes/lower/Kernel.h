//===- Kernel.h - A kernel's parameters, as values --------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_KERNEL_H
#define BMM_PASSES_LOWER_KERNEL_H

#include "passes/analysis/Traits.h"
#include "passes/lower/Loops.h"

namespace mlir::bmm {

/// A `bmm.kernel`, as the code that is emitted for it sees it.
class Kernel : public Loops {
public:
  /// `parameters` has a value for each entry of the kernel's signature.
  Kernel(KernelOp op, Emitter &e, Operation *function,
         ArrayRef<Val> parameters);

  KernelOp op;
  Schedule schedule;
  KernelTraits traits;

  SmallVector<Operand, 2> factors, modifiers, inputs, outputs;
  /// Those of the groups, if there are any. They are no modifier.
  Operand ends;
  /// Under stream_k only.
  Val flags, scratch;
  /// On the CPU: the word that is set if an index is out of range.
  Val fault;

  SmallVectorImpl<Operand> &getOperands(Role role) {
    return *std::array{&factors, &modifiers, &inputs, &outputs}[size_t(role)];
  }
  Val index(int64_t value) {
    return e.constant(e.getIntegerAttr(op.getIndexType(), value));
  }
  /// The type that is multiplied.
  Type getFactorType() const {
    AccessAttr access = factors[0].access;
    return access.getAs() ? access.getAs() : access.getElement();
  }
  Type getSumType() const { return bmm::getSumType(getFactorType()); }

  /// The sum of nothing, and the sum of two, under the kernel's combiner.
  Val getIdentity() {
    return e.constant(bmm::getIdentity(op.getCombiner(), getSumType()));
  }
  Val combine(Val lhs, Val rhs) {
    return bmm::combine(op.getCombiner(), lhs, rhs);
  }

  /// `run`, which lies along `runAxis` from `at`, with the identity of
  /// `combiner` for what is past the end of `axis`.
  Val maskOutside(const Coord &at, Axis axis, Axis runAxis, Val run,
                  Combiner combiner);

  /// The length of the part of K that one tile, or one cluster, sums over. The
  /// last part may reach past K.
  Val getDepth() const { return partLength ? partLength : size(Axis::K); }

  /// Calls `multiply` with `factors` pointing at each product's buffers in
  /// turn, and joins the sums that it returns.
  Vals forEachProduct(function_ref<Vals(int64_t product)> multiply);

  /// The number of matrices in the batch.
  Val countBatches();

  /// The coordinates of (m, n) in matrix `batch`, at the start of its part of
  /// K.
  Coord locate(Val batch, Val m, Val n);

private:
  void bind(const Parameter &parameter, Val value);

  Val partLength;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_KERNEL_H
