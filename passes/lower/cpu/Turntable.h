//===- Turntable.h - Operands that lie across a loop's lanes ----*- C++ -*-===//
//
// A loop walks along one axis, with its lanes along another. An operand that is
// contiguous along the walk would be moved element by element. It is instead
// transposed into scratch memory, or out of it, a stretch of the walk at a
// time. The loop's body finds that copy in the operand's place.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_CPU_TURNTABLE_H
#define BMM_PASSES_LOWER_CPU_TURNTABLE_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm::cpu {

/// The course of such a loop.
struct Walk {
  Axis axis, lanes;
  int64_t width;

  /// The steps of one stretch.
  int64_t getDepth() const { return std::max<int64_t>(4096 / width, 64); }
  bool turns(const OperandTraits &operand) const;
  /// For one run of `operand` in each of `steps`, on vectors of `vectorBytes`.
  double estimateClocks(const OperandTraits &operand, int64_t steps,
                        int64_t vectorBytes) const;
};

class Turntable {
public:
  /// Its scratch memory. Operands that find no room stay as they are.
  static constexpr int64_t kBytes = 256 << 10;

  /// For `length` steps from `origin`, which turns the operands with `roles`.
  Turntable(Kernel &kernel, Walk walk, Coord origin, Val length,
            ArrayRef<Role> roles, Val scratch);

  /// Calls `body` for each step. It may write the outputs.
  void forEach(function_ref<void(Val offset)> body);
  /// As `reduceInBlocks`, over all steps.
  Vals reduce(ArrayRef<Combiner> combiners, ArrayRef<Val> totals,
              function_ref<Vals(Val offset, Vals partial)> addStep);

private:
  struct Slot {
    Operand *operand;
    Val scratch;
    bool isOutput;
  };

  /// Brings in the stretch from `first`, and calls `body` with its end.
  void visit(Val first, function_ref<void(Val end)> body);
  void turn(const Slot &slot, Val first);
  Operand getCopy(const Slot &slot, Val first) const;

  Kernel &kernel;
  Walk walk;
  Coord origin;
  Val length;
  SmallVector<Slot> slots;
  /// Whether the inputs' last stretch is in scratch memory.
  bool visited = false;
};

} // namespace mlir::bmm::cpu

#endif // BMM_PASSES_LOWER_CPU_TURNTABLE_H
