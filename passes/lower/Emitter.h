//===- Emitter.h - Writing kernels as C++ expressions -----------*- C++ -*-===//
//
// A thin layer over OpBuilder: `a * 4 + b` builds arith ops, and lambdas are
// the bodies of scf ops. C++ loops unroll; Emitter::loop does not.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_EMITTER_H
#define BMM_PASSES_LOWER_EMITTER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace mlir::bmm {

class Emitter;

/// A scalar, a vector or a pointer. Integers compare as signed and divide as
/// unsigned; an i32 that meets an i64 is widened.
class Val : public Value {
public:
  Val() = default;
  Val(Emitter &emitter, Value value) : Value(value), owner(&emitter) {}

  Emitter &emitter() const { return *owner; }
  Type getElementType() const;
  /// The number of elements; 1 for a scalar.
  int64_t getWidth() const;

  /// A constant of this value's type.
  Val like(double value) const;

  /// Converts each element: floats by rounding, integers as signed.
  Val to(Type element) const;
  Val bitcast(Type element) const;

  Val operator[](int64_t index) const;
  Val operator-() const;

private:
  Emitter *owner = nullptr;
};

using Vals = SmallVector<Val>;

/// The right-hand side of an operator: a value, or a number that takes the type
/// of the left-hand side.
class Term {
public:
  Term(Val value) : value(value) {}
  Term(std::integral auto number) : integer(number), real(double(number)) {}
  Term(double number) : real(number) {}

  Val beside(Val other) const;

private:
  Val value;
  int64_t integer = 0;
  double real = 0;
};

Val operator+(Val lhs, Term rhs);
Val operator-(Val lhs, Term rhs);
Val operator*(Val lhs, Term rhs);
Val operator/(Val lhs, Term rhs);
Val operator%(Val lhs, Term rhs);
Val operator&(Val lhs, Term rhs);
Val operator|(Val lhs, Term rhs);
Val operator^(Val lhs, Term rhs);
Val operator<<(Val lhs, Term rhs);
/// Shifts the sign in.
Val operator>>(Val lhs, Term rhs);
Val operator<(Val lhs, Term rhs);
Val operator>(Val lhs, Term rhs);
Val equal(Val lhs, Term rhs);
/// True where either side is NaN.
Val unequal(Val lhs, Term rhs);

/// For integers.
Val min(Val lhs, Term rhs);
Val ceilDiv(Val lhs, Term rhs);

Val select(Val condition, Val ifTrue, Term ifFalse);
Val fma(Val a, Term b, Term c);

/// One vector of all the elements of `parts`.
Val concat(ArrayRef<Val> parts);
Val slice(Val vector, int64_t offset, int64_t width);
Val splat(Val scalar, int64_t width);
/// The integers from `first` on.
Val countFrom(Val first, int64_t width);
/// Whether any element of a vector of i1 is set.
Val anyOf(Val mask);

/// Keeps LLVM from moving a use of `value` above this point, on a GPU.
Val pin(Val value);

/// `pointer` advanced by `offset` values of `element`, or bytes.
Val advance(Val pointer, Term offset, Type element = {});
/// Both take the address to be aligned to the size of the value.
Val load(Val pointer, Type type);
void store(Val pointer, Val value);

/// Variables that a loop or a branch may assign. Afterwards they hold its
/// results.
class Carried {
public:
  template <typename... Variables>
  explicit Carried(Variables &...each) {
    (add(each), ...);
  }

  Vals get() const;
  void set(ArrayRef<Val> values) const;

private:
  void add(Val &variable) { variables.push_back(&variable); }
  void add(Vals &list) {
    llvm::append_range(variables, llvm::make_pointer_range(list));
  }

  SmallVector<Val *> variables;
};

class Emitter : public ImplicitLocOpBuilder {
public:
  Emitter(Location loc, Block *entry);

  /// Creates or folds an op with one result.
  template <typename Op, typename... Args>
  Val emit(Args &&...args) {
    return {*this, createOrFold<Op>(std::forward<Args>(args)...)};
  }

  /// Constants stand at the top of the function, each once.
  Val constant(TypedAttr value);
  Val i32(int64_t value) { return constant(getI32IntegerAttr(int32_t(value))); }
  Val zero(Type type) { return constant(getZeroAttr(type)); }

  Val callIntrinsic(const Twine &name, Type type, ArrayRef<Val> operands);
  /// Inline assembly, which LLVM keeps in its place. With no `type`, it has no
  /// result.
  Val assemble(const Twine &text, const Twine &constraints,
               ArrayRef<Val> operands, Type type = {});

  void when(Val condition, function_ref<void()> body);
  void when(Val condition, const Carried &carried, function_ref<void()> body);
  Vals branch(Val condition, function_ref<Vals()> ifTrue,
              function_ref<Vals()> ifFalse);

  /// The values of the one of `count` cases that `index` names.
  Vals choose(Val index, int64_t count, function_ref<Vals(int64_t)> body);

  /// A loop that carries values from one iteration to the next.
  Vals loop(Term begin, Val end, Term step, ArrayRef<Val> initial,
            function_ref<Vals(Val index, Vals carried)> body);
  void loop(Term begin, Val end, Term step, function_ref<void(Val)> body);
  void loop(Term begin, Val end, Term step, const Carried &carried,
            function_ref<void(Val)> body);
  /// `condition` is told how often it has held, as an i32.
  void spinWhile(function_ref<Val(Val)> condition);

  Vals wrap(ValueRange values);

  /// A number that is the same for each use of `region` in this function.
  unsigned getNumber(Block *region) {
    return regions.try_emplace(region, regions.size()).first->second;
  }

private:
  /// Fills a new block of `region`, and returns the types that it yields.
  SmallVector<Type> fill(Region &region, function_ref<Vals()> body);

  Block *entry;
  DenseMap<Attribute, Value> constants;
  DenseMap<Block *, unsigned> regions;
};

/// Emitters repeat themselves freely, and leave some values unused.
void tidy(Operation *function);

inline SmallVector<Value> unwrap(ArrayRef<Val> values) {
  return {values.begin(), values.end()};
}

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_EMITTER_H
