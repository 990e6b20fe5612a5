//===- Places.cpp - The elements that a warp holds ------------------------===//

#include "lib/Reference/gpu/Places.h"

#include "dialect/tile/Grid.h"

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::tile;

static SmallVector<int64_t> list(const Lines &lines) {
  if (lines.isShared())
    return {0};
  SmallVector<int64_t> all;
  for (int64_t index = 0; index < lines.count; ++index)
    for (int64_t lane = 0; lane < lines.lanes; ++lane)
      all.push_back(lines.getOffset(index) + lane * lines.laneStride);
  return all;
}

Places::Places(FragmentType type, int64_t warp) {
  if (type.getSpread() == Spread::Dealt) {
    Deal runs(type);
    deal(type.getShape(), runs.down, runs.run, runs.threads / kWarpSize, warp);
    return;
  }
  Grid grid(type);
  SmallVector<int64_t> down = list(grid.rows), across = list(grid.columns);
  rows = std::ssize(down);
  columns = std::ssize(across);
  for (int64_t row : down)
    for (int64_t column : across)
      all.push_back({row + warp % 4 * grid.warpStride, column});
}

Places::Places(LoaderOp loader, int64_t warp) {
  deal(loader.getTile().getShape(),
       loader.getDown() == loader.movesAlongSteps(), int64_t(loader.getWidth()),
       int64_t(loader.getWarps()), warp);
}

Places::Places(int64_t rows, int64_t columns) : rows(rows), columns(columns) {
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      all.push_back({row, column});
}

void Places::deal(Shape shape, bool down, int64_t run, int64_t warps,
                  int64_t warp) {
  int64_t length = down ? shape.rows : shape.columns;
  for (int64_t index = 0; index < shape.rows * shape.columns; ++index)
    if (index / run / kWarpSize % warps == warp % warps)
      all.push_back(down ? Place{index % length, index / length}
                         : Place{index / length, index % length});
  columns = std::ssize(all);
}
