//===- Loops.h - Sizes, and operands that are strided over them -*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_LOOPS_H
#define BMM_PASSES_LOWER_LOOPS_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "passes/analysis/Problem.h"
#include "passes/analysis/Target.h"
#include "passes/lower/Emitter.h"
#include "llvm/Support/SaveAndRestore.h"

namespace mlir::bmm {

/// The function that is being filled.
struct Routine {
  Emitter &e;
  Target target;
  Operation *function;
  bool exactRounding;
  /// See dialect/HeadStart.h.
  bool isFence = false;

  /// Tidies the code of an `llvm.func`, and ends it.
  void finish() const;
};

/// Puts before `kernel` the module that is to take its place and its name.
ModuleOp createKernelModule(Operation *kernel, StringRef target);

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

/// What `digits` of one loop come to in `iteration`.
Val evaluate(const Digits &digits, Val iteration);

Val combine(Combiner combiner, Val lhs, Val rhs);
/// In pairs, which rounds less and waits less than in a row.
Val combineAll(Combiner combiner, ArrayRef<Val> values);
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
  /// If it is not null: the offset of the first element.
  Val start;
  /// Of an iota, which has no `base`: its first value.
  Val first;
  /// Of a table: the dimensions that the region indexes.
  Vals tableSizes, tableStrides;

  /// The type in memory, where an i1 and an 8-bit float are an i8.
  Type getStoredType() const;
  bool follows(Axis axis) const { return along(access.getStrides(), axis); }
  /// Whether each iteration along `axis` has the next element.
  bool isUnit(Axis axis) const {
    return along(access.getStrides(), axis) == 1 && getDigits(axis).empty();
  }
  /// None if it just follows `axis`, or does not.
  Digits getDigits(Axis axis) const {
    return access.getRemap().getDigits(strides.size() - 3 + size_t(axis));
  }
  Val getOffset(const Coord &at) const;
  Val getAddress(const Coord &at) const {
    return advance(base, getOffset(at), getStoredType());
  }
};

/// The loops (batch..., M, N, K) of a routine.
class Loops : public Routine {
public:
  Loops(const Routine &routine, Vals sizes)
      : Routine(routine), sizes(std::move(sizes)) {}

  Vals sizes;

  Val size(Axis axis) const { return along(sizes, axis); }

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

private:
  std::array<bool, 3> bounded = {};
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_LOOPS_H
