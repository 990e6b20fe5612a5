//===- Grid.cpp - Which elements of a fragment a thread holds -------------===//

#include "dialect/tile/Grid.h"

using namespace mlir;
using namespace mlir::bmm::tile;

/// Each lane has a run, and then the next lane.
static Lines interleave(int64_t extent, int64_t lanes, int64_t run,
                        int64_t step = 1) {
  return {lanes, run * step, extent / lanes, run, step, lanes * run * step};
}

Grid::Grid(FragmentType type) {
  Layout layout = type.getLayout();
  if (layout.spread == Spread::Fma) {
    rows = interleave(type.getRows(), 4, layout.runRows, layout.step);
    columns = interleave(type.getColumns(), 8, layout.runColumns);
  } else {
    int64_t strip = layout.spread == Spread::Wgmma ? 64 : 16;
    rows = {8, 1, type.getRows() / strip * 2, 2, 8, strip};
    columns = interleave(type.getColumns(), 4, 2);
    warpStride = strip == 64 && type.getRows() > 1 ? 16 : 0;
  }
  if (type.getRows() == 1)
    rows = {rows.lanes, 0, 1, 1, 0, 0};
  if (type.getColumns() == 1)
    columns = {columns.lanes, 0, 1, 1, 0, 0};
}

Deal::Deal(FragmentType type)
    : down(type.getLayout().runRows > 1),
      run(down ? type.getLayout().runRows : type.getLayout().runColumns),
      perLine((down ? type.getRows() : type.getColumns()) / run),
      runs(type.getRows() * type.getColumns() / run),
      threads(type.getLayout().threads),
      count(llvm::divideCeilSigned(runs, threads)) {}
