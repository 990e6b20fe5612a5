//===- TileOrder.cpp - Which block sums what, and when --------------------===//

#include "passes/lower/gpu/TileOrder.h"

using namespace mlir;
using namespace mlir::bmm;

TileOrder::TileOrder(Gpu &gpu) : gpu(gpu) {
  Kernel &kernel = gpu.kernel;
  const MNK &tile = kernel.schedule.tile, &cluster = kernel.schedule.cluster;
  rows = ceilDiv(kernel.size(Axis::M), tile.m * cluster.m);
  columns = ceilDiv(kernel.size(Axis::N), tile.n * cluster.n);
  end = kernel.countBatches() * rows * columns;
  steps = ceilDiv(kernel.getDepth(), tile.k * cluster.k).to(gpu.e.getI32Type());
  if (kernel.schedule.streamK)
    shareLastTiles();
}

void TileOrder::shareLastTiles() {
  Type index = end.getType(), i32 = gpu.e.getI32Type();
  // With dynamic sizes there may be more clusters than tiles.
  Val tiles = end, clusters = min(tiles, gpu.countClusters());
  whole = (tiles / clusters - 1) * clusters;
  // A stretch is under two tiles long, so all that is needed fits in 64 bits.
  Val total = (tiles - whole).to(gpu.e.getI64Type()) * steps;
  Val first = total * gpu.cluster / clusters;
  Val last = total * (gpu.cluster + 1) / clusters - 1;
  firstTile = (first / steps).to(index);
  lastTile = (last / steps).to(index);
  firstStep = (first % steps).to(i32);
  endStep = (last % steps).to(i32) + 1;
  end = select(gpu.cluster < clusters,
               whole + (lastTile - firstTile + 1) * gpu.countClusters(), 0);
}

Job TileOrder::getJob(Val number) {
  // K is never 0. Were there a path round the main loop, the copies that join
  // it would read accumulators in flight, and ptxas would serialize wgmma.
  auto positive = [&](Val count) {
    return gpu.e.emit<arith::MaxSIOp>(count, gpu.e.i32(1));
  };
  const Schedule &schedule = gpu.kernel.schedule;
  auto at = [&](Val tile, Val step) {
    return locate(tile).moved(Axis::K,
                              step.to(tile.getType()) * schedule.tile.k);
  };
  if (!schedule.streamK)
    return {at(number, gpu.rank % schedule.cluster.k * steps), positive(steps)};

  Val shared = number > whole - 1;
  Val tile = lastTile - (number - whole) / gpu.countClusters();
  Val from = select(shared & equal(tile, firstTile), firstStep, 0);
  Val to = select(shared & equal(tile, lastTile), endStep, steps);
  return {at(select(shared, whole + tile, number), from), positive(to - from),
          from > 0, to < steps};
}

Coord TileOrder::locate(Val number) {
  Kernel &kernel = gpu.kernel;
  const MNK &tile = kernel.schedule.tile, &cluster = kernel.schedule.cluster;
  int64_t bandRows = std::max<int64_t>(kBandRows / (tile.m * cluster.m), 1);
  Val batch =
      kernel.traits.batchRank ? number / (rows * columns) : kernel.index(0);
  Val inMatrix = number - batch * rows * columns;
  Val top = inMatrix / (columns * bandRows) * bandRows;
  Val inBand = inMatrix - top * columns, height = min(rows - top, bandRows);
  Val row = (top + inBand % height) * cluster.m + gpu.rank % cluster.m;
  Val column = inBand / height * cluster.n + gpu.rank / cluster.m % cluster.n;
  return kernel.locate(batch, row * tile.m, column * tile.n);
}
