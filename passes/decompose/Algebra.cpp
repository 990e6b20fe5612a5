//===- Algebra.cpp - Writing tensor ops as formulas -----------------------===//

#include "passes/decompose/Algebra.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::decomposing;

Element Element::like(double number) const {
  return like(getType().isInteger()
                  ? TypedAttr(IntegerAttr::get(getType(), int64_t(number)))
                  : FloatAttr::get(getType(), number));
}

Element Element::to(Type type) const {
  if (type == getType())
    return *this;
  if (getType().isInteger())
    return apply<arith::SIToFPOp>(type, *this);
  return getByteWidth(type) > getByteWidth(getType())
             ? apply<arith::ExtFOp>(type, *this)
             : apply<arith::TruncFOp>(type, *this);
}

Algebra::Algebra(CompositeOp op, ShapeAnalysis &shapes)
    : b(op.getLoc(), op), shapes(shapes), inputs(op.getInputs()),
      dims(op.getDims()), numbers(op.getNumbers()),
      sizes(shapes.getIndices(getAsOpFoldResult(op.getSizes()))),
      resultElements(getElementTypes(op.getResults())),
      wide(getElementTypeOrSelf(inputs[0]).isF64() ? Type(b.getF64Type())
                                                   : b.getF32Type()) {}

Value Algebra::mapAll(ArrayRef<Value> tensors,
                      function_ref<Value(ArrayRef<Element>)> formula) {
  SmallVector<int64_t> shape;
  for (Value tensor : tensors) {
    ArrayRef<int64_t> own = getTensorType(tensor).getShape();
    if (own.size() > shape.size())
      shape.insert(shape.begin(), own.size() - shape.size(), 1);
    for (auto [size, given] :
         llvm::zip(llvm::reverse(shape), llvm::reverse(own)))
      size = size == 1 ? given : size;
  }
  return shapes.map(b, shape, tensors, [&](ValueRange values) {
    SmallVector<Element> elements;
    for (Value value : values)
      elements.push_back(value.getType().isInteger()
                             ? Element(b, value)
                             : Element(b, value).to(wide));
    return formula(elements);
  });
}

Value Algebra::widen(Value x) {
  return getElementTypeOrSelf(x) == wide ? x
                                         : map([](Element e) { return e; }, x);
}

Value Algebra::reduce(Combiner combiner, Value x, ArrayRef<int64_t> over,
                      Type element) {
  if (over.empty())
    return element ? x : widen(x);
  // The dimensions are merged where the first of them stands.
  Extents kept = shapes.getSizes(x), merged;
  SmallVector<int64_t> order;
  int64_t place = *llvm::min_element(over);
  for (auto [dim, size] : llvm::enumerate(kept)) {
    if (int64_t(dim) == place) {
      llvm::append_range(order, over);
      llvm::sort(llvm::drop_begin(order, place));
      merged.push_back(b.getAffineConstantExpr(1));
    }
    if (llvm::is_contained(over, int64_t(dim))) {
      merged[place] = multiply(merged[place],
                               std::exchange(size, b.getAffineConstantExpr(1)));
    } else {
      order.push_back(int64_t(dim));
      merged.push_back(size);
    }
  }
  if (!isIdentityPermutation(order))
    x = shapes.create<TransposeOp>(b, x, order);
  x = shapes.reshape(b, x, merged);
  merged.erase(merged.begin() + place);
  auto type = RankedTensorType::get(
      getShape(merged),
      element ? element : getSumType(getElementTypeOrSelf(x)));
  return shapes.reshape(b, shapes.create<ReduceOp>(b, type, combiner, x, place),
                        kept);
}

Value Algebra::sumAcross(Value x) {
  return reduce(Combiner::Add, x,
                llvm::filter_to_vector(llvm::seq(getTensorType(x).getRank()),
                                       [&](int64_t dim) {
                                         return !llvm::is_contained(dims, dim);
                                       }));
}

Value Algebra::count(Value x) {
  Extents all = shapes.getSizes(x);
  AffineExpr length = getVolume(
      llvm::map_to_vector(dims, [&](int64_t dim) { return all[dim]; }),
      b.getContext());
  if (std::optional<int64_t> known = getConstant(length))
    return mapAll({}, [&](ArrayRef<Element>) {
      return arith::ConstantOp::create(b, b.getFloatAttr(wide, double(*known)));
    });
  return map([&](Element n) { return n.to(wide); },
             shapes.countAlong(b, length, b.getAffineConstantExpr(1), 0, 1));
}

Value Algebra::mean(Value x) { return map(std::divides(), sum(x), count(x)); }
