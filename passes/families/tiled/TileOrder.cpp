//===- TileOrder.cpp - Which block sums what, and when --------------------===//

#include "passes/families/tiled/TileOrder.h"

#include "passes/families/tiled/Layouts.h"

using namespace mlir;
using namespace mlir::bmm;

TileOrder::TileOrder(TileKernel &kernel) : kernel(kernel) {
  const MNK &tile = kernel.schedule.tile, &cluster = kernel.schedule.cluster;
  rows = ceilDiv(kernel.size(Axis::M), tile.m * cluster.m);
  columns = ceilDiv(kernel.size(Axis::N), tile.n * cluster.n);
  end = kernel.countBatches() * rows * columns;
  steps =
      ceilDiv(kernel.getDepth(), tile.k * cluster.k).to(kernel.e.getI32Type());
  if (kernel.schedule.streamK)
    shareLastTiles();
}

void TileOrder::shareLastTiles() {
  Type index = end.getType(), i32 = kernel.e.getI32Type();
  // With dynamic sizes there may be more clusters than tiles.
  Val tiles = end, clusters = min(tiles, kernel.clusters);
  whole = (tiles / clusters - 1) * clusters;
  // A stretch is under two tiles long, so all that is needed fits in 64 bits.
  Val total = (tiles - whole).to(kernel.e.getI64Type()) * steps;
  Val first = total * kernel.cluster / clusters;
  Val last = total * (kernel.cluster + 1) / clusters - 1;
  firstTile = (first / steps).to(index);
  lastTile = (last / steps).to(index);
  firstStep = (first % steps).to(i32);
  endStep = (last % steps).to(i32) + 1;
  end = select(kernel.cluster < clusters,
               whole + (lastTile - firstTile + 1) * kernel.clusters, 0);
}

Job TileOrder::getJob(Val number) {
  // K is never 0. Were there a path round the main loop, the copies that join
  // it would read accumulators in flight, and ptxas would serialize wgmma.
  auto positive = [&](Val count) {
    return kernel.e.emit<arith::MaxSIOp>(count, kernel.e.i32(1));
  };
  const Schedule &schedule = kernel.schedule;
  auto at = [&](Val tile, Val step) {
    return locate(tile).moved(Axis::K,
                              step.to(tile.getType()) * schedule.tile.k);
  };
  if (!schedule.streamK)
    return {at(number, kernel.rank % schedule.cluster.k * steps),
            positive(steps)};

  Val shared = number > whole - 1;
  Val tile = lastTile - (number - whole) / kernel.clusters;
  Val from = select(shared & equal(tile, firstTile), firstStep, 0);
  Val to = select(shared & equal(tile, lastTile), endStep, steps);
  return {at(select(shared, whole + tile, number), from), positive(to - from),
          from > 0, to < steps};
}

Coord TileOrder::locate(Val number) {
  const MNK &tile = kernel.schedule.tile, &cluster = kernel.schedule.cluster;
  int64_t bandRows = std::max<int64_t>(kBandRows / (tile.m * cluster.m), 1);
  Vals place = kernel.create<tile::PlaceOp>(number, rows, columns, bandRows);
  Val batch = kernel.traits.batchRank ? place[0] : kernel.index(0);
  Val row = place[1] * cluster.m + kernel.rank % cluster.m;
  Val column = place[2] * cluster.n + kernel.rank / cluster.m % cluster.n;
  return kernel.locate(batch, row * tile.m, column * tile.n);
}
