//===- Evaluator.h - Running a scalar region on vectors ---------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_EVALUATOR_H
#define BMM_PASSES_LOWER_EVALUATOR_H

#include "passes/lower/Table.h"

namespace mlir::bmm {

/// Emits a scalar region. A 16-bit value is held in f32, and rounded only
/// where the dialect or `findRoundedValues` demands it.
///
/// A kernel repeats its region for each run that a thread holds. So a long
/// region becomes a function, which is emitted once and then called.
class Evaluator {
public:
  /// `arguments` has a vector of `width` elements for each argument of `body`.
  /// For a table it has a pointer, and codes are looked up with no check.
  /// What it yields may be as `rough` as a 16-bit value.
  Evaluator(const Routine &routine, Block &body, ArrayRef<Val> arguments,
            int64_t width, bool rough = false);
  /// For a kernel's own region, which may read tables.
  Evaluator(Site site, ArrayRef<Val> arguments, int64_t width);

  /// Emits `value` and all that it needs, unless that has been done.
  Val get(Value value);
  /// Says what a value came to, as it must for a reduction or a `bmm.dot`.
  void set(Value value, Val run) { values[value] = run; }
  /// What the region yields as number `index`, in that value's own type.
  Val getYielded(unsigned index) {
    return getStored(body.getTerminator()->getOperand(index));
  }
  Val getStored(Value value);
  /// The same for what a prologue yields, which a GPU may compute in 16 bits.
  Val getFactor(Value value);

  /// One that has just one element of each argument.
  Evaluator getLane(int64_t lane) const;
  /// An argument, or what a lookup finds, as it lies in memory.
  Val getLoaded(Value value);

  /// The elements of `table` that a lookup or an update names.
  template <typename Op>
  TableRun locate(Op op, const Operand &table) {
    return {*site, table, op.getIndices(), getAll(op.getIndices()),
            op.getWrap()};
  }

private:
  /// For the inside of a function, which `e` fills and where `known` is given.
  Evaluator(const Evaluator &caller, Emitter &e, DenseMap<Value, Val> known,
            int64_t width);

  /// Gets all of `wanted` from one function.
  void evaluateByCall(ArrayRef<Value> wanted);
  Val evaluate(Operation *op);
  Val evaluateConstant(arith::ConstantOp op);
  Val evaluateConversion(Operation *op);
  /// Null if `op` has no such form.
  Val evaluateFast(Operation *op);
  Val applyPrecisely(Operation *op, ArrayRef<Val> operands) const;

  Val operand(Operation *op, unsigned index) {
    return get(op->getOperand(index));
  }
  Vals getAll(ValueRange list) {
    return llvm::map_to_vector(list, [&](Value value) { return get(value); });
  }
  Val lookUpCodes(LookupOp op);
  Type getHeldType(Type type) const;
  Val round(Val value, Type type) const;

  const Routine &routine;
  Emitter &e;
  Block &body;
  std::optional<Site> site;
  DenseMap<Value, Val> loaded;
  DenseSet<Value> rounded, narrow;
  DenseMap<Value, Val> values;
  int64_t width;
  /// Whether the region is called as a whole, or else its functions are.
  bool callsRegion = false, callsFunctions = false;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_EVALUATOR_H
