//===- Ring.cpp - The stages that TMA fills for wgmma ---------------------===//

#include "passes/families/wgmma/Ring.h"

using namespace mlir;
using namespace mlir::bmm;

Ring::Ring(TileKernel &kernel, const WgmmaLayout &layout, int64_t warp)
    : kernel(kernel), e(kernel.e), schedule(kernel.schedule), layout(layout),
      sharers(schedule.cluster.m * schedule.cluster.n) {
  Type tiles[] = {getTileType(0), getTileType(1)};
  ring = e.emit<tile::RingOp>(
      e.getType<tile::RingType>(schedule.stages, tiles), 0,
      e.getI64IntegerAttr(layout.barrierOffset), /*writers=*/1,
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
  const MNK &size = schedule.tile;
  const WgmmaLayout::Slabs &slabs = layout.slabs[factor];
  return tile::SharedType::get(e.getContext(),
                               {factor ? size.k : size.m * slabs.copies,
                                factor ? size.n * slabs.copies : size.k,
                                kernel.factors[factor].access.getElement()},
                               kernel.traits.isKMajor(factor) == bool(factor),
                               0, slabs.rowBytes);
}

Vals Ring::await(Val slot) {
  kernel.create<tile::AwaitOp>(ring, slot);
  return kernel.create<tile::StageOp>(ring, slot);
}

void Ring::produce(TileOrder &order) {
  // Each tile's place is worked out ahead: the first's while the kernel before
  // still runs.
  Job job = order.getJob(kernel.cluster);
  Val slot = getFirst();
  kernel.create<tile::AwaitPredecessorOp>();
  e.loop(kernel.cluster, order.end, kernel.clusters,
         Carried(slot, job.steps, job.origin), [&](Val number) {
           e.loop(0, job.steps, 1, Carried(slot), [&](Val step) {
             Val full = e.emit<tile::AcquireOp>(ring, slot);
             kernel.create<tile::ArriveOp>(full, layout.stageBytes);
             for (auto [factor, to] :
                  llvm::enumerate(kernel.create<tile::StageOp>(ring, slot)))
               load(factor, to, full,
                    job.origin.moved(Axis::K, step * schedule.tile.k));
             slot = advance(slot);
           });
           Job next =
               order.getJob(min(number + kernel.clusters, order.end - 1));
           job.steps = next.steps;
           llvm::copy(next.origin, job.origin.begin());
         });
  // Peers arrive at this block's barriers, which must outlive that.
  if (sharers > 1)
    e.loop(0, e.i32(schedule.stages), 1, Carried(slot), [&](Val) {
      kernel.create<tile::AcquireOp>(ring, slot);
      slot = advance(slot);
    });
}

SmallVector<Value> Ring::getCoordinates(unsigned factor, const Coord &origin,
                                        Term line) {
  Box box = layout.getFactorBox(kernel.traits, factor);
  return unwrap(kernel.getCoordinates(kernel.factors[factor],
                                      origin.moved(box.outer, line), box.inner,
                                      box.outer));
}

void Ring::load(unsigned factor, Val to, Val full, const Coord &origin) {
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
    kernel.create<tile::TmaLoadOp>(map, getCoordinates(factor, origin, line),
                                   to, factor ? k : free, factor ? free : k,
                                   full, mask, slabs.count,
                                   /*once=*/kernel.op.getPartial());
  }
}

void Ring::prefetch(const Job &job) {
  // More would keep TMA from the loads that are due.
  constexpr int64_t kBytes = 80 << 10;
  Val steps = min(job.steps, std::max<int64_t>(kBytes / layout.stageBytes, 2))
                  .to(kernel.op.getIndexType());
  for (unsigned factor : {0, 1}) {
    // The blocks that read the same tiles take turns.
    Axis across = getFreeAxis(1 - factor);
    int64_t extent = factor ? schedule.tile.m : schedule.tile.n;
    auto call = [&](Val step) {
      for (Val map : kernel.factors[factor].tensorMaps)
        kernel.create<tile::TmaPrefetchOp>(
            map,
            getCoordinates(
                factor, job.origin.moved(Axis::K, step * schedule.tile.k), 0),
            layout.slabs[factor].count);
    };
    kernel.elect(factor, [&] {
      e.loop(along(job.origin, across) / extent, steps,
             ceilDiv(kernel.size(across), extent), call);
    });
  }
}
