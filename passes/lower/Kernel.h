//===- Kernel.h - The function that a family fills --------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_KERNEL_H
#define BMM_PASSES_LOWER_KERNEL_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "passes/lower/Emitter.h"
#include "passes/schedule/Resources.h"
#include "passes/schedule/Target.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::bmm {

/// A value for each of the loops (batch..., M, N, K).
struct Coord : Vals {
  Coord(Vals values) : Vals(std::move(values)) {}

  Coord moved(Axis axis, Term offset) const {
    Coord result = *this;
    along(result, axis) = along(result, axis) + offset;
    return result;
  }
  Coord moved(Term m, Term n) const {
    return moved(Axis::M, m).moved(Axis::N, n);
  }
};

Val combine(Combiner combiner, Val lhs, Val rhs);
/// The scalar that all elements of `vector` combine to.
Val combineElements(Combiner combiner, Val vector);

/// A factor, input or output in memory.
struct Operand {
  AccessAttr access;
  Val base;
  Vals strides;
  /// Null unless the operand has several terms.
  Val termStride;
  /// Of a factor: `base`, and then those of its siblings.
  Vals bases;
  /// One for each of those, if the operand is mapped.
  Vals tensorMaps;

  /// The type in memory, where an i1 and an 8-bit float are an i8.
  Type getStoredType() const;
  bool follows(Axis axis) const { return along(access.getStrides(), axis); }
  bool isUnit(Axis axis) const { return along(access.getStrides(), axis) == 1; }
  Val getOffset(const Coord &at) const;
  Val getAddress(const Coord &at) const {
    return advance(base, getOffset(at), getStoredType());
  }
};

/// The function for one `bmm.kernel`, with its parameters unpacked.
///
/// On the CPU the signature is `(const i64 *parameters, i64 begin, i64 end,
/// ptr scratch)`, and the function runs that range of blocks.
class Kernel {
public:
  /// Creates the function in `module`.
  Kernel(KernelOp op, ModuleOp module);

  KernelOp op;
  Target target;
  Schedule schedule;
  KernelTraits traits;
  LLVM::LLVMFuncOp function;
  Emitter e;

  Vals sizes;
  SmallVector<Operand, 2> factors, modifiers, inputs, outputs;
  /// Under stream_k only.
  Val flags, scratch;

  SmallVectorImpl<Operand> &getOperands(Role role) {
    return *std::array{&factors, &modifiers, &inputs, &outputs}[size_t(role)];
  }
  Val size(Axis axis) const { return along(sizes, axis); }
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

  /// Whether `at` lies inside M and N.
  Val isInside(const Coord &at) const;

  /// Calls `body`, which promises to touch nothing past the end of `axis`. Its
  /// loads and stores need no clamp or mask for that.
  void withinBounds(Axis axis, function_ref<void()> body) {
    llvm::SaveAndRestore promise(along(bounded, axis), true);
    body();
  }
  bool isWithinBounds(Axis axis) const { return along(bounded, axis); }

  /// The highest offset of any of `operand`'s elements.
  Val getLastOffset(const Operand &operand) const;

  /// The number of matrices in the batch.
  Val countBatches();

  /// The coordinates of (m, n) in matrix `batch`, at the start of its part of
  /// K.
  Coord locate(Val batch, Val m, Val n);

private:
  void bind(const Parameter &parameter, Val value);

  Val partLength;
  std::array<bool, 3> bounded = {};
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_KERNEL_H
