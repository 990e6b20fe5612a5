//===- Layouts.cpp - Where the elements of each tensor lie ----------------===//

#include "passes/analysis/Shapes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"
#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

/// The strides of `shape` over the elements of a tensor with `sizes` and
/// `strides`, if there are any. Both shapes are walked from the inside out;
/// `left` elements, `stride` apart, remain of the evenly spaced run in hand.
static std::optional<Extents> getReshapedStrides(Extents sizes, Extents strides,
                                                 ArrayRef<AffineExpr> shape,
                                                 MLIRContext *context) {
  Extents result(shape.size(), getAffineConstantExpr(0, context));
  AffineExpr left = getAffineConstantExpr(1, context), stride = left;
  for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
    if (shape[dim] == 1)
      continue;
    while (!divideExactly(left, shape[dim])) {
      if (sizes.empty())
        return std::nullopt;
      AffineExpr nextSize = sizes.pop_back_val();
      AffineExpr nextStride = strides.pop_back_val();
      if (left == 1)
        stride = nextStride;
      else if (nextSize != 1 && nextStride != multiply(stride, left))
        return std::nullopt;
      left = multiply(left, nextSize);
    }
    result[dim] = stride;
    stride = multiply(stride, shape[dim]);
    left = divideExactly(left, shape[dim]);
  }
  return result;
}

/// The slice of `whole` that `op` takes or replaces, whose sizes are `sizes`.
template <typename Op>
static Layout takeWindow(ShapeAnalysis &shapes, Op op, Layout whole,
                         ArrayRef<AffineExpr> sizes) {
  if (llvm::any_of(sizes, [](AffineExpr size) { return size == 0; }))
    return whole;
  int64_t bytes = getByteWidth(op.getType().getElementType());
  for (auto [offset, step, stride] :
       llvm::zip(shapes.getIndices(op.getMixedOffsets()), op.getSteps(),
                 whole.strides)) {
    AffineExpr skipped = multiply(offset, stride);
    whole.offset = whole.offset + skipped;
    whole.align =
        std::gcd(whole.align, skipped.getLargestKnownDivisor() % 16 * bytes);
    stride = multiply(stride, getAffineConstantExpr(step, op.getContext()));
    if (skipped != 0)
      whole.first = op;
  }
  return whole;
}

Layout ShapeAnalysis::getWindow(InsertOp op) {
  return takeWindow(*this, op, getLayout(op.getDest()),
                    getSizes(op.getUpdate()));
}

Layout ShapeAnalysis::getLayout(Value tensor) {
  if (auto it = layouts.find(tensor); it != layouts.end())
    return it->second;
  Layout layout{tensor, tensor, constant(0), getDenseStrides(getSizes(tensor))};
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument && argument.getOwner() == &function.front()
             ? getArgumentLayout(argument, layout)
             : layout;
}

void ShapeAnalysis::replace(Value tensor, Value other) {
  tensor.replaceAllUsesWith(other);
  for (Layout &layout : llvm::make_second_range(layouts))
    for (Value *named : {&layout.buffer, &layout.first})
      if (*named == tensor)
        *named = other;
}

Layout ShapeAnalysis::getArgumentLayout(BlockArgument argument, Layout layout) {
  unsigned number = argument.getArgNumber();
  if (auto strides = function.getArgAttrOfType<DenseI64ArrayAttr>(
          number, BMMDialect::kStrides))
    layout.strides = getAffineConstantExprs(strides, function.getContext());
  if (auto extents = function.getArgAttrOfType<AffineMapAttr>(
          number, BMMDialect::kExtents))
    for (auto [stride, stated] : llvm::zip(
             layout.strides,
             extents.getValue().getResults().drop_front(layout.strides.size())))
      stride = multiply(stated.replaceSymbols(getSizes(argument)), constant(1));
  if (auto align =
          function.getArgAttrOfType<IntegerAttr>(number, BMMDialect::kAlign))
    layout.align = std::min(layout.align, align.getInt());
  return layout;
}

bool ShapeAnalysis::coincide(const Layout &a, const Layout &b,
                             ArrayRef<AffineExpr> sizes) {
  return a.buffer == b.buffer && a.offset == b.offset &&
         llvm::all_of(llvm::zip(sizes, a.strides, b.strides), [](auto dim) {
           auto [size, own, other] = dim;
           return size == 1 || own == other;
         });
}

bool ShapeAnalysis::isDense(Value tensor) {
  Extents shape = getSizes(tensor);
  Layout layout = getLayout(tensor), dense = layout;
  dense.strides = getDenseStrides(shape);
  return llvm::is_contained(shape, constant(0)) ||
         coincide(layout, dense, shape);
}

void ShapeAnalysis::visitLayouts(Operation *op) {
  using Found = std::optional<Layout>;
  auto viewed = [&] { return getLayout(op->getOperand(0)); };
  Found found =
      TypeSwitch<Operation *, Found>(op)
          .Case([&](TransposeOp view) {
            Layout layout = viewed();
            layout.strides =
                applyPermutation(layout.strides, view.getPermutation());
            return layout;
          })
          .Case([&](BroadcastOp view) {
            Layout layout = viewed();
            Extents strides(view.getType().getRank(), constant(0));
            for (auto [source, dim] : llvm::enumerate(view.getDimensions()))
              if (view.getInput().getType().getDimSize(source) != 1)
                strides[dim] = layout.strides[source];
            layout.strides = strides;
            return layout;
          })
          .Case([&](ReshapeOp view) -> Found {
            Layout layout = viewed();
            Extents to = getSizes(view);
            std::optional<Extents> strides =
                isDense(view.getInput()) || getVolume(view) == 0
                    ? getDenseStrides(to)
                    : getReshapedStrides(getSizes(view.getInput()),
                                         layout.strides, to, op->getContext());
            if (!strides)
              return std::nullopt;
            layout.strides = *strides;
            return layout;
          })
          .Case([&](SliceOp view) {
            return takeWindow(*this, view, viewed(), getSizes(view));
          })
          .Case([&](IotaOp iota) {
            return Layout{
                iota,
                iota,
                iota.getStart() ? getIndex(iota.getStart()) : constant(0),
                {constant(1)},
                16,
                /*isIota=*/true};
          })
          .Case([&](InsertOp insert) -> Found {
            if (getVolume(insert.getUpdate()) != 0 &&
                !coincide(viewed(), getWindow(insert),
                          getSizes(insert.getUpdate())))
              return std::nullopt;
            Layout layout = getLayout(insert.getDest());
            layout.first = insert;
            return layout;
          })
          .Case([&](PlaceOp place) {
            Layout layout = getLayout(place.getMemory());
            layout.first = place;
            AllocateOp own = place.getOwnBuffer();
            layout.padded =
                own && own.getType().getRank() && layout.offset == 0 &&
                getSizes(own).back().isMultipleOf(
                    16 / getByteWidth(own.getType().getElementType()));
            layouts[place.getValue()] = layout;
            return layout;
          })
          .Default([](Operation *) { return Found(); });
  // A new op may have the address of one that was erased.
  for (Value result : op->getResults())
    layouts.erase(result);
  if (found)
    layouts[op->getResult(0)] = *found;
}
