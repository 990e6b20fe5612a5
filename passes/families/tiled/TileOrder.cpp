//===- TileOrder.cpp - Which block sums what, and when --------------------===//

#include "passes/families/tiled/TileOrder.h"

#include "passes/families/tiled/Layouts.h"

using namespace mlir;
using namespace mlir::bmm;

llvm::SaveAndRestore<Vals> bmm::confine(TileKernel &kernel,
                                        ArrayRef<Val> bounds) {
  Vals sizes = kernel.sizes;
  if (kernel.traits.cut)
    along(sizes, *kernel.traits.cut) = bounds.back();
  return {kernel.sizes, sizes};
}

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

void TileOrder::findGroups(const Footprint &footprint, bool mustStep) {
  std::optional<Axis> cut = kernel.traits.cut;
  if (!cut)
    return;
  const MNK &tile = kernel.schedule.tile, &cluster = kernel.schedule.cluster;
  alwaysSteps = mustStep;
  groups.emplace(kernel, footprint,
                 cut == Axis::M ? tile.m * cluster.m : tile.n * cluster.n);
  if (cut == Axis::K)
    return;
  GroupTable::Group rest = groups->get(kernel.sizes[0]);
  end = (rest.firstTile + rest.tiles) * (cut == Axis::M ? columns : rows);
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
  if (groups) {
    Job job = kernel.traits.cut == Axis::K ? getJobOfSum(number)
                                           : getGroupedJob(number);
    job.steps = alwaysSteps ? positive(job.steps) : job.steps;
    return job;
  }
  auto at = [&](Val tile, Val step) {
    return locate(tile, rows, columns)
        .moved(Axis::K, step.to(tile.getType()) * schedule.tile.k);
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

Job TileOrder::getGroupedJob(Val number) {
  const Schedule &schedule = kernel.schedule;
  Axis cut = *kernel.traits.cut;
  Val across = cut == Axis::M ? columns : rows, count = kernel.sizes[0];
  GroupTable::Group group = groups->find(number / across);
  // A block may ask for a job that it does not have.
  Val lines = select(group.tiles > 0, group.tiles, 1);
  Coord origin =
      locate(number - group.firstTile * across, cut == Axis::M ? lines : rows,
             cut == Axis::M ? columns : lines)
          .moved(cut, group.begin);
  origin[0] = min(group.number, count - 1);

  // What the groups leave is a sum over nothing. Ping-pong counts on all jobs'
  // having the same steps.
  Val isGroup = group.number < count;
  Val step = select(isGroup, kernel.rank % schedule.cluster.k * steps,
                    alwaysSteps ? steps * schedule.cluster.k : steps.like(0));
  return {.origin = origin.moved(Axis::K,
                                 step.to(number.getType()) * schedule.tile.k),
          .steps = schedule.pingpong ? steps : select(isGroup, steps, 0),
          .bounds = {group.begin, group.end}};
}

Job TileOrder::getJobOfSum(Val number) {
  int64_t depth = kernel.schedule.tile.k;
  Coord origin = locate(number, rows, columns);
  GroupTable::Group group = groups->get(min(origin[0], kernel.sizes[0]));
  Val count = ceilDiv(group.end - group.begin, depth), hasTerms = count > 0;
  // Loads that are clamped still need an element to go to.
  along(origin, Axis::K) = alwaysSteps
                               ? group.end - select(hasTerms, count, 1) * depth
                               : select(hasTerms, group.begin, 0);
  return {.origin = origin,
          .steps = count.to(kernel.e.getI32Type()),
          .bounds = {group.begin, select(hasTerms, group.end, 1)}};
}

Coord TileOrder::locate(Val number, Val rowCount, Val columnCount) {
  const MNK &tile = kernel.schedule.tile, &cluster = kernel.schedule.cluster;
  int64_t bandRows = std::max<int64_t>(kBandRows / (tile.m * cluster.m), 1);
  Vals place =
      kernel.create<tile::PlaceOp>(number, rowCount, columnCount, bandRows);
  bool hasMatrices =
      kernel.traits.batchRank && kernel.traits.cut.value_or(Axis::K) == Axis::K;
  Val batch = hasMatrices ? place[0] : kernel.index(0);
  Val row = place[1] * cluster.m + kernel.rank % cluster.m;
  Val column = place[2] * cluster.n + kernel.rank / cluster.m % cluster.n;
  return kernel.locate(batch, row * tile.m, column * tile.n);
}
