//===- Algebra.h - Writing tensor ops as formulas ---------------*- C++ -*-===//

#ifndef BMM_PASSES_DECOMPOSE_ALGEBRA_H
#define BMM_PASSES_DECOMPOSE_ALGEBRA_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm::decomposing {

/// A value in a scalar region. Operators add ops to the region.
class Element : public Value {
public:
  Element(ImplicitLocOpBuilder &builder, Value value)
      : Value(value), b(&builder) {}

  template <typename Op, typename... Args>
  Element apply(Args &&...args) const {
    return {*b, Op::create(*b, std::forward<Args>(args)...)};
  }
  template <typename Op>
  Element then() const {
    return apply<Op>(*this);
  }

  /// A constant of this value's type.
  Element like(double number) const;
  Element like(TypedAttr number) const {
    return apply<arith::ConstantOp>(number);
  }
  Element compare(arith::CmpFPredicate predicate, Element other) const {
    return apply<arith::CmpFOp>(predicate, *this, other);
  }
  Element select(Element ifTrue, Element ifFalse) const {
    return apply<arith::SelectOp>(*this, ifTrue, ifFalse);
  }
  /// To a float type. Integers are signed.
  Element to(Type type) const;

  Element operator+(Element y) const { return apply<arith::AddFOp>(*this, y); }
  Element operator-(Element y) const { return apply<arith::SubFOp>(*this, y); }
  Element operator*(Element y) const { return apply<arith::MulFOp>(*this, y); }
  Element operator/(Element y) const { return apply<arith::DivFOp>(*this, y); }

private:
  ImplicitLocOpBuilder *b;
};

inline Element square(Element x) { return x * x; }

/// Ops on tensors, for one composite. Reductions are over its `dims`, and keep
/// them with size 1.
class Algebra {
public:
  Algebra(CompositeOp op, ShapeAnalysis &shapes);

  /// `formula` takes an element of each of `inputs`, with floats as `wide`.
  template <typename Formula, typename... Inputs>
  Value map(Formula formula, Inputs... inputs) {
    return mapAll({inputs...}, [&](ArrayRef<Element> elements) -> Value {
      return [&]<size_t... Index>(std::index_sequence<Index...>) {
        return formula(elements[Index]...);
      }(std::index_sequence_for<Inputs...>());
    });
  }

  Value widen(Value x);
  Value reduce(Combiner combiner, Value x) { return reduce(combiner, x, dims); }
  /// The result has `element`, or else the type of the sum.
  Value reduce(Combiner combiner, Value x, ArrayRef<int64_t> over,
               Type element = {});
  Value sum(Value x) { return reduce(Combiner::Add, x); }
  /// Over the other dimensions.
  Value sumAcross(Value x);
  /// How many elements of `x` a reduction combines, as `wide`.
  Value count(Value x);
  Value mean(Value x);

  ImplicitLocOpBuilder b;
  ShapeAnalysis &shapes;
  SmallVector<Value> inputs;
  SmallVector<int64_t> dims;
  ArrayRef<double> numbers;
  Extents sizes;
  SmallVector<Type> resultElements;
  /// The type that floats are computed in.
  Type wide;

private:
  Value mapAll(ArrayRef<Value> tensors,
               function_ref<Value(ArrayRef<Element>)> formula);
};

using Results = SmallVector<Value>;

struct Decomposition {
  enum Takes { Floats = 1, Integers = 2, Booleans = 4, Anything = ~0 };

  StringRef name;
  Results (*build)(Algebra &);
  size_t inputs = 1, numbers = 0;
  int takes = Floats;
  size_t sizesForEachDim = 0;
};

ArrayRef<Decomposition> getReductions();
ArrayRef<Decomposition> getNorms();

} // namespace mlir::bmm::decomposing

#endif // BMM_PASSES_DECOMPOSE_ALGEBRA_H
