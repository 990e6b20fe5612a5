//===- Share.cpp - A thread's runs of a fragment --------------------------===//

#include "passes/lower/tile/Share.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::tile;

Share::Share(Gpu &gpu, FragmentType type) : type(type) {
  if (type.getSpread() == Spread::Dealt) {
    deal(gpu);
    return;
  }
  auto [rows, columns, warpStride] = Grid(type);
  width = columns.run;
  across = columns.count / width;
  Val row = gpu.lane / columns.lanes * rows.laneStride +
            gpu.warp % 4 * warpStride,
      column = gpu.lane % columns.lanes * columns.laneStride, owned;
  int64_t copies = (columns.isShared() ? columns.lanes - 1 : 0) |
                   (rows.isShared() ? kWarpSize - columns.lanes : 0);
  if (copies)
    owned = equal(gpu.lane & copies, 0);
  for (int64_t i = 0; i < rows.count; ++i)
    for (int64_t j = 0; j < columns.count; j += width)
      runs.push_back(
          {row, column, rows.getOffset(i), columns.getOffset(j), owned});
}

void Share::deal(Gpu &gpu) {
  Deal deal(type);
  axis = deal.down ? Axis::M : Axis::N;
  width = deal.run;
  Val thread = gpu.thread % deal.threads;
  bool regular =
      deal.threads % deal.perLine == 0 || deal.perLine % deal.threads == 0;
  for (int64_t first = 0; first < deal.runs; first += deal.threads) {
    Run run;
    Val number = thread;
    if (first + deal.threads > deal.runs) {
      run.owned = thread < deal.runs - first;
      number = select(run.owned, thread + first, 0);
    } else if (regular) {
      run.down = first / deal.perLine;
      run.right = first % deal.perLine * width;
    } else {
      number = thread + first;
    }
    run.row = number / deal.perLine;
    run.column = number % deal.perLine * width;
    if (deal.down) {
      std::swap(run.row, run.column);
      std::swap(run.down, run.right);
    }
    runs.push_back(run);
  }
}

VectorType Share::getRunType() const {
  Type element = type.getElement();
  return VectorType::get(
      width, isFp8(element) ? IntegerType::get(type.getContext(), 8) : element);
}

Vals tile::getLhsPairs(ArrayRef<Val> runs, Shape shape, int64_t strip,
                       int64_t k) {
  int64_t across = shape.columns / 8, first = 2 * strip * across + k / 8;
  return {runs[first], runs[first + across], runs[first + 1],
          runs[first + across + 1]};
}

Val tile::pinRun(Val run) {
  Emitter &e = run.emitter();
  int64_t each = run.getElementType().getIntOrFloatBitWidth(),
          bits = each * run.getWidth();
  if (isa<Float32Type, Float64Type>(run.getElementType()) || each == 32)
    return pin(run);
  if (bits % 32)
    return run;
  Type words = bits == 32 ? Type(e.getI32Type())
                          : VectorType::get(bits / 32, e.getI32Type());
  Val pinned = pin(e.emit<LLVM::BitcastOp>(words, run));
  return e.emit<LLVM::BitcastOp>(run.getType(),
                                 bits == 32 ? pinned[0] : pinned);
}
