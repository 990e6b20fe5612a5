//===- Ring.cpp - The stages that TMA fills for wgmma ---------------------===//

#include "passes/families/wgmma/Ring.h"

using namespace mlir;
using namespace mlir::bmm;

Ring::Ring(TileKernel &kernel, const WgmmaLayout &layout, int64_t warp)
    : kernel(kernel), e(kernel.e), schedule(kernel.schedule), layout(layout),
      sharers(schedule.cluster.m * schedule.cluster.n), warp(warp) {
  Type tiles[] = {getTileType(0), getTileType(1)};
  ring =
      e.emit<tile::RingOp>(e.getType<tile::RingType>(schedule.stages, tiles), 0,
                           e.getI64IntegerAttr(layout.barrierOffset),
                           /*writers=*/layout.gathered ? 5 : 1,
                           /*readers=*/4 * schedule.workers.volume(), sharers);
  kernel.elect(warp, [&] {
    for (Operand &operand :
         llvm::concat<Operand>(kernel.factors, kernel.outputs))
      for (Val map : operand.tensorMaps)
        kernel.create<tile::TmaPrefetchOp>(map, ValueRange());
    kernel.create<tile::InitOp>(ring);
  });
  if (sharers == 1) {
    kernel.sync(tile::Scope::Block);
  } else {
    kernel.create<tile::ClusterArriveOp>(/*relaxed=*/true);
    kernel.create<tile::ClusterAwaitOp>();
  }
}

Type Ring::getTileType(unsigned factor) const {
  const WgmmaLayout::Slabs &slabs = layout.slabs[factor];
  bool alongK = kernel.traits.isKMajor(factor);
  int64_t free = slabs.rows, depth = slabs.count * slabs.rowBytes /
                                     kernel.traits.factors[factor].bytes;
  if (!alongK)
    std::swap(free, depth);
  free *= slabs.copies;
  return tile::SharedType::get(e.getContext(),
                               {factor ? depth : free, factor ? free : depth,
                                kernel.factors[factor].access.getElement()},
                               alongK == bool(factor), 0, slabs.rowBytes);
}

Vals Ring::await(Val slot) {
  kernel.create<tile::AwaitOp>(ring, slot);
  return kernel.create<tile::StageOp>(ring, slot);
}

void Ring::produce(TileOrder &order) {
  layout.gathered ? loadAll(order)
                  : kernel.elect(warp, [&] { loadAll(order); });
}

Val Ring::planGather(const Job &job) {
  unsigned factor = *layout.gathered;
  const Operand &table = kernel.factors[factor];
  Axis free = getFreeAxis(factor);
  Val line = along(job.origin, free), k = along(job.origin, Axis::K);
  llvm::SaveAndRestore inGroup = confine(kernel, job.bounds);
  Val rows = kernel.view(kernel.modifiers[0], job.origin, free, Axis::K);

  SmallVector<int64_t, 2> strides = {ShapedType::kDynamic, 1};
  Vals sizes = {table.tableSizes[0], kernel.size(Axis::K)};
  if (factor) {
    std::swap(strides[0], strides[1]);
    std::swap(sizes[0], sizes[1]);
  }
  Val matrix = e.emit<tile::ViewOp>(
      tile::ViewType::get(e.getContext(), table.access.getElement(), strides,
                          table.access.getVector(),
                          kernel.op.getIndexType().isInteger(64)),
      table.base, kernel.index(0), sizes[0], sizes[1],
      unwrap(table.tableStrides));
  return e.emit<tile::LoaderOp>(
      matrix, factor ? k : line, factor ? line : k, rows, /*last=*/Value(),
      ValueRange(), cast<tile::SharedType>(getTileType(factor)),
      /*down=*/bool(factor), /*warps=*/4, table.access.getVector());
}

Val Ring::loadAhead(const Job &job) {
  unsigned factor = *kernel.traits.settled;
  Val slot = getFirst(), steps = min(job.steps, schedule.stages);
  e.loop(0, steps, 1, Carried(slot), [&](Val step) {
    Val full = e.emit<tile::AcquireOp>(ring, slot);
    kernel.create<tile::ArriveOp>(full, layout.stageBytes);
    load(factor, kernel.create<tile::StageOp>(ring, slot)[factor], full, job,
         step);
    slot = advance(slot);
  });
  return steps;
}

void Ring::loadAll(TileOrder &order) {
  // Each tile's place is worked out ahead: the first's while the kernel before
  // still runs.
  Job job = order.getJob(kernel.cluster);
  Val slot = getFirst(), ahead = e.i32(0);
  std::optional<unsigned> settled = kernel.traits.settled;
  if (settled)
    e.when(kernel.cluster < order.end, Carried(ahead),
           [&] { ahead = loadAhead(job); });
  kernel.create<tile::AwaitPredecessorOp>();
  auto fill = [&](Val step, Val loader) {
    Val full = e.emit<tile::AcquireOp>(ring, slot);
    Vals tiles = kernel.create<tile::StageOp>(ring, slot);
    auto loadBoxes = [&] {
      if (settled) {
        e.when(step > ahead - 1, [&] {
          kernel.create<tile::ArriveOp>(full, layout.stageBytes);
          load(*settled, tiles[*settled], full, job, step);
        });
        return load(1 - *settled, tiles[1 - *settled], full, job, step);
      }
      kernel.create<tile::ArriveOp>(
          full, layout.stageBytes -
                    (loader ? layout.slabs[*layout.gathered].getBytes() : 0));
      for (auto [factor, to] : llvm::enumerate(tiles))
        load(factor, to, full, job, step);
    };
    if (!loader)
      return loadBoxes();
    kernel.elect(warp, loadBoxes);
    kernel.create<tile::CopyOp>(loader, step, job.steps,
                                tiles[*layout.gathered]);
    kernel.create<tile::ArriveOp>(full, /*bytes=*/0, /*copies=*/true);
  };
  e.loop(
      kernel.cluster, order.end, kernel.clusters,
      Carried(slot, ahead, job.steps, job.origin, job.bounds), [&](Val number) {
        Val loader = layout.gathered ? planGather(job) : Val();
        e.loop(0, job.steps, 1, Carried(slot), [&](Val step) {
          fill(step, loader);
          slot = advance(slot);
        });
        Job next = order.getJob(min(number + kernel.clusters, order.end - 1));
        ahead = e.i32(0);
        job.steps = next.steps;
        llvm::copy(next.origin, job.origin.begin());
        llvm::copy(next.bounds, job.bounds.begin());
      });
  // Peers arrive at this block's barriers, which must outlive that.
  if (sharers > 1)
    e.loop(0, e.i32(schedule.stages), 1, Carried(slot), [&](Val) {
      kernel.create<tile::AcquireOp>(ring, slot);
      slot = advance(slot);
    });
}

SmallVector<Value> Ring::getCoordinates(unsigned factor, const Job &job,
                                        Val step, Term line) {
  Box box = layout.getFactorBox(kernel.traits, factor);
  Vals coordinates = kernel.getCoordinates(
      kernel.factors[factor],
      job.origin.moved(Axis::K, step * schedule.tile.k).moved(box.outer, line),
      box.inner, box.outer);
  // Counted from the group's start, all before that lies outside the map.
  if (kernel.traits.cut == Axis::K) {
    coordinates.push_back(job.bounds[0].to(e.getI32Type()));
    coordinates[1] = coordinates[1] - coordinates.back();
  }
  return unwrap(coordinates);
}

void Ring::load(unsigned factor, Val to, Val full, const Job &job, Val step) {
  const WgmmaLayout::Slabs &slabs = layout.slabs[factor];
  // Ranks count down the cluster's columns. A row of blocks shares the lhs.
  int64_t pitch = factor ? 1 : schedule.cluster.m, peers = 0;
  for (int64_t peer = 0; peer < slabs.sharers; ++peer)
    peers |= 1 << (peer * pitch);
  Val place = kernel.rank / pitch % slabs.sharers,
      line = place * (slabs.rows / slabs.sharers);
  Value mask = slabs.sharers > 1 ? e.i32(peers) << (kernel.rank - place * pitch)
                                 : Value();

  for (auto [copy, map] : llvm::enumerate(kernel.factors[factor].tensorMaps)) {
    Val free =
            e.i32(int64_t(copy) * (factor ? schedule.tile.n : schedule.tile.m)),
        k = e.i32(0);
    Val &shared = kernel.traits.isKMajor(factor) ? free : k;
    shared = shared + line;
    // A split's factors are read once, and should not push its parts out of L2.
    kernel.create<tile::TmaLoadOp>(map, getCoordinates(factor, job, step, line),
                                   to, factor ? k : free, factor ? free : k,
                                   full, mask, slabs.count,
                                   /*once=*/kernel.op.getPartial());
  }
}

void Ring::prefetch(const Job &job) {
  // More would keep TMA from the loads that are due.
  constexpr int64_t kBytes = 80 << 10;
  std::optional<unsigned> settled = kernel.traits.settled;
  int64_t first = settled ? schedule.stages : 0,
          count = std::max<int64_t>(kBytes / layout.stageBytes, 2);
  Val end = min(job.steps, first + count).to(kernel.op.getIndexType());
  for (unsigned factor : {0, 1}) {
    // Beside a settled factor, the other is just being written.
    if (settled == 1 - factor)
      continue;
    // The blocks that read the same tiles take turns.
    Axis across = getFreeAxis(1 - factor);
    int64_t extent = factor ? schedule.tile.m : schedule.tile.n;
    auto call = [&](Val step) {
      for (Val map : kernel.factors[factor].tensorMaps)
        kernel.create<tile::TmaPrefetchOp>(map,
                                           getCoordinates(factor, job, step, 0),
                                           layout.slabs[factor].count);
    };
    kernel.elect(factor, [&] {
      e.loop(along(job.origin, across) / extent + first, end,
             ceilDiv(kernel.size(across), extent), call);
    });
  }
}
