//===- Job.cpp - The rows and keys that a block takes ---------------------===//

#include "passes/families/chain/Job.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;

WarpTile bmm::getWarpTile(TileKernel &kernel, bool hopper,
                          const ChunkLayout &chunks) {
  Type f32 = kernel.e.getF32Type();
  int64_t workers = kernel.schedule.workers.m,
          rows = kernel.schedule.tile.m / workers;
  return {kernel,
          tile::FragmentType::get(
              {rows, kernel.schedule.tile.n, f32},
              {hopper ? tile::Spread::Wgmma : tile::Spread::Mma}),
          tile::FragmentType::get({ChunkLayout::kRows, chunks.columns, f32},
                                  {tile::Spread::Mma}),
          workers == 1 ? kernel.e.i32(0)
                       : kernel.warp / (hopper ? 4 : 1) * rows,
          kernel.e.i32(0)};
}

ChainJob ChainJob::plan(TileKernel &kernel, const Chain &chain, Coord origin,
                        bool endsFlush) {
  Emitter &e = kernel.e;
  Type i32 = e.getI32Type();
  const MNK &size = kernel.schedule.tile;
  Val keys = kernel.size(Axis::K).to(i32),
      first = along(origin, Axis::K).to(i32);
  ChainJob job{.origin = origin, .end = keys};
  if (!chain.window) {
    job.steps = ceilDiv(min(keys - first, kernel.getDepth().to(i32)), size.k);
    return job;
  }

  auto type = tile::FragmentType::get({size.m, 1, i32}, {tile::Spread::Dealt});
  Vals rows = findWindows(kernel, chain, type, origin);
  rows.append({e.emit<tile::IotaOp>(type, along(origin, Axis::M).to(i32), 0),
               e.emit<tile::SplatOp>(type, kernel.size(Axis::M).to(i32))});
  rows = mapElements(kernel, rows, [](ArrayRef<Val> x) -> Vals {
    Val from = x[0], to = x[1], exists = x[3] < x[4],
        sees = exists & (from < to);
    return {select(sees, from, INT32_MAX), select(sees, to, 0),
            select(exists, from, 0), select(exists, to, INT32_MAX),
            select(exists, x[2], 1)};
  });
  auto find = [&](Combiner combiner, Val each) {
    return e.emit<tile::ExtremeOp>(combiner, each);
  };
  job.commonFirst = find(Combiner::Max, rows[2]);
  job.commonEnd = find(Combiner::Min, rows[3]);
  job.solid = find(Combiner::Min, rows[4]);

  Val end = find(Combiner::Max, rows[1]),
      start = min(find(Combiner::Min, rows[0]), end);
  job.end = combine(Combiner::Max, end, e.i32(1));
  Val flush = end - ceilDiv(end - start, size.k) * size.k;
  start = start / size.k * size.k;
  // The general score loads whole vectors of keys.
  if (endsFlush)
    start = select(job.solid, flush, start);
  job.steps = ceilDiv(end - start, size.k);
  if (kernel.op.getPartial()) {
    Val share = ceilDiv(job.steps, kernel.sizes[0].to(i32)),
        before = origin[0].to(i32) * share;
    start = start + before * size.k;
    job.steps = min(share, job.steps - before);
  }
  // With nothing to see, it takes a tile past the end, which is all zeros.
  Val sees = job.steps > 0;
  job.steps = select(sees, job.steps, 1);
  along(job.origin, Axis::K) =
      select(sees, start, ceilDiv(keys, size.k) * size.k)
          .to(kernel.op.getIndexType());
  return job;
}

Vals ChainJob::hide(TileKernel &kernel, const Chain &chain, Vals scores,
                    Val key, ArrayRef<Val> bounds, bool endsFlush) const {
  Emitter &e = kernel.e;
  Type i32 = e.getI32Type();
  tile::FragmentType type = tile::getFragmentType(scores[0]).with(i32);
  Val last = key + type.getColumns(), keys = kernel.size(Axis::K).to(i32);
  double hidden = chain.peak ? -INFINITY : 0;
  if (!chain.window) {
    e.when(last > keys, Carried(scores), [&] {
      for (Val &each : scores)
        each = e.emit<tile::MaskOp>(
            each, keys - key, 1, e.constant(e.getF32FloatAttr(float(hidden))));
    });
    return scores;
  }
  // Counted from the tile's start, and without the bits that the lane gives,
  // the columns are constants, which take no registers.
  constexpr int kLaneBits = 6;
  auto cut = [&](Val bound, bool keepsBefore) {
    Val columns =
            e.emit<tile::IotaOp>(type.with(1, type.getColumns()), e.i32(0), 1),
        start = e.emit<tile::SplatOp>(type.with(type.getRows(), 1), key);
    for (Val &each : scores)
      each = mapElements(
          kernel, {each, columns, bound, start}, [&](ArrayRef<Val> x) {
            Val before = (x[1] & ~kLaneBits) < x[2] - x[3] - (x[1] & kLaneBits),
                none = x[0].like(hidden);
            return Vals{keepsBefore ? select(before, x[0], none)
                                    : select(before, none, x[0])};
          })[0];
  };
  if (endsFlush || !matchPattern(WindowOp(chain.window).getFirst(), m_Zero()))
    e.when(key < commonFirst, Carried(scores), [&] { cut(bounds[0], false); });
  e.when(last > commonEnd, Carried(scores), [&] { cut(bounds[1], true); });
  return scores;
}

Vals ChainJob::pack() const {
  Type i32 = steps.getType();
  Vals numbers;
  for (const Val &place : origin)
    if (&place != &along(origin, Axis::N))
      numbers.push_back(place.to(i32));
  numbers.push_back(steps);
  if (solid)
    numbers.append({commonFirst, commonEnd, solid.to(i32)});
  return numbers;
}

ChainJob ChainJob::unpack(TileKernel &kernel, const Chain &chain,
                          ArrayRef<Val> numbers) {
  ChainJob job{Vals(kernel.sizes.size(), kernel.index(0))};
  for (Val &place : job.origin)
    if (&place != &along(job.origin, Axis::N))
      place = numbers.consume_front().to(place.getType());
  job.steps = numbers[0];
  if (chain.window) {
    job.commonFirst = numbers[1];
    job.commonEnd = numbers[2];
    job.solid = unequal(numbers[3], 0);
  }
  return job;
}

ChainOrder::ChainOrder(TileKernel &kernel, int64_t keyBytes, int64_t resident)
    : kernel(kernel), keyBytes(keyBytes), resident(resident),
      group(kernel.traits.chain->braid && kernel.traits.chain->braid->grouped
                ? kernel.sizes[kernel.traits.batchRank - 1]
                : kernel.index(1)),
      tiles(ceilDiv(kernel.size(Axis::M), kernel.schedule.tile.m)),
      batches(kernel.countBatches() / group) {}

Val ChainOrder::getPlace(Val turn) const {
  Val own = kernel.cluster, blocks = kernel.clusters;
  if (kernel.traits.chain->slants)
    own = select(equal(turn & 1, 0), own, blocks - 1 - own);
  return turn * blocks + own;
}

Val ChainOrder::count() const {
  Val jobs = tiles * batches, waves = jobs / kernel.clusters;
  return select(getPlace(waves) < jobs, waves + 1, waves);
}

Coord ChainOrder::locate(Val turn) const {
  Val place = getPlace(turn), batch = place / tiles, tile = place % tiles;
  if (kernel.traits.chain->slants) {
    // A section has two waves, or as much as takes half of L2.
    const Target &target = kernel.target;
    Val section =
        combine(Combiner::Max,
                ceilDiv(kernel.index(2 * target.cores * resident), tiles),
                kernel.index(target.l2Bytes / 2 / keyBytes) /
                    kernel.size(Axis::K) / group);
    section = min(section, batches);
    // Counted from the end, where the shortest jobs are.
    place = tiles * batches - 1 - place;
    Val number = place / (section * tiles), first = number * section,
        width = min(batches - first, section);
    place = place - first * tiles;
    batch = first + place % width;
    tile = place / width;
    tile = select(equal(number & 1, int(kernel.traits.chain->narrows)), tile,
                  tiles - 1 - tile);
  }
  return kernel.locate(batch * group, tile * kernel.schedule.tile.m,
                       kernel.index(0));
}
