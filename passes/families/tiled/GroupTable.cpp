//===- GroupTable.cpp - Where a kernel's groups start ---------------------===//

#include "passes/families/tiled/GroupTable.h"

#include "passes/families/tiled/Layouts.h"

using namespace mlir;
using namespace mlir::bmm;

static Val getRows(Emitter &e, Val offset, int64_t rows, int64_t columns) {
  return e.emit<tile::SharedOp>(
      tile::SharedType::get(e.getContext(), {rows, columns, e.getI32Type()},
                            false, columns, 0),
      offset);
}

GroupTable::GroupTable(TileKernel &kernel, const Footprint &footprint,
                       int64_t every)
    : kernel(kernel),
      offset(footprint.sharedBytes - getGroupTableBytes(kernel.traits)) {
  Emitter &e = kernel.e;
  Val stride = kernel.ends.strides[0];
  int64_t known = kernel.ends.access.getStrides()[0];
  Val ends = e.emit<tile::ViewOp>(
      tile::ViewType::get(e.getContext(), e.getI32Type(), {known, 0}, 1,
                          kernel.op.getIndexType().isInteger(64)),
      kernel.ends.base, kernel.index(0), kernel.sizes[0], kernel.index(1),
      ShapedType::isDynamic(known) ? ValueRange(stride) : ValueRange());
  kernel.create<tile::AwaitPredecessorOp>();
  e.when(equal(kernel.warp, 0), [&] {
    kernel.create<tile::CutOp>(
        kernel.size(*kernel.traits.cut).to(e.getI32Type()), ends, every,
        getRows(e, e.i32(offset), kernel.traits.mostGroups + 2, 2));
  });
  kernel.sync(tile::Scope::Block);
}

Vals GroupTable::read(Val row, int64_t count) {
  Emitter &e = kernel.e;
  Vals values = kernel.create<tile::GetOp>(
      SmallVector<Type>(count, e.getI32Type()),
      getRows(e, row.to(e.getI32Type()) * 8 + offset, 1, count));
  return llvm::map_to_vector(
      values, [&](Val value) { return value.to(kernel.op.getIndexType()); });
}

GroupTable::Group GroupTable::get(Val number) {
  Vals rows = read(number, 4);
  return {number, rows[0], rows[2], rows[1], rows[3] - rows[1]};
}

/// An empty group has as many tiles before it as the next, so the last is it.
GroupTable::Group GroupTable::find(Val tile) {
  Val number = kernel.index(0);
  for (int64_t step = kernel.traits.mostGroups; step; step /= 2) {
    Val later = min(number + step, kernel.sizes[0]);
    number = select(read(later, 2)[1] > tile, number, later);
  }
  return get(number);
}
