//===- View.cpp - A matrix in global memory -------------------------------===//

#include "passes/lower/tile/View.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::tile;

View View::get(const Routine &routine, ViewType type, Val pointer, Val offset,
               Val rows, Val columns, ArrayRef<Val> strides) {
  SmallVector<int64_t> known(type.getStrides());
  known.push_back(0);
  Operand operand{
      .access = AccessAttr::get(type.getElement(), known, type.getVector(),
                                type.getRemap().select({0, 1, -1}), !pointer),
      .base = pointer,
      .start = offset,
      .first = pointer ? Val() : routine.e.zero(routine.e.getI64Type())};
  for (int64_t stride : known)
    operand.strides.push_back(ShapedType::isDynamic(stride)
                                  ? strides.consume_front()
                                  : Term(stride).beside(offset));
  return {{routine, {rows, columns, rows.like(1)}}, operand};
}

View View::asFactor(bool down) const {
  auto reorder = [&](auto list) {
    return decltype(list){list[down], list[2], list[!down]};
  };
  AccessAttr access = operand.access;
  View factor = {{loops, reorder(loops.sizes)}, operand};
  factor.operand.strides = reorder(operand.strides);
  factor.operand.access = AccessAttr::get(
      access.getElement(), reorder(SmallVector<int64_t>(access.getStrides())),
      access.getVector(), access.getRemap().select({down, -1, !down}),
      access.getIota());
  return factor;
}
