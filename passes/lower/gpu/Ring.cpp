//===- Ring.cpp - The stages that TMA fills for wgmma ---------------------===//

#include "passes/lower/gpu/Ring.h"

#include "passes/lower/gpu/WarpTile.h"

using namespace mlir;
using namespace mlir::bmm;

Ring::Ring(Gpu &gpu, const WgmmaLayout &layout)
    : gpu(gpu), kernel(gpu.kernel), e(gpu.e), schedule(kernel.schedule),
      layout(layout), sharers(schedule.cluster.m * schedule.cluster.n) {}

Barrier Ring::full(Val stage) {
  return {gpu,
          advance(gpu.shared, stage * kBarrierBytes + layout.barrierOffset)};
}

Val Ring::getTile(Val stage, unsigned factor) {
  return advance(
      gpu.shared,
      stage * layout.stageBytes +
          (factor ? layout.slabs[0].getBytes() * layout.slabs[0].copies : 0));
}

Slot Ring::next(Slot slot) const {
  Val wraps = equal(slot.stage, schedule.stages - 1);
  return {select(wraps, e.i32(0), slot.stage + 1),
          select(wraps, slot.phase ^ 1, slot.phase)};
}

Slot Ring::skip(Slot slot, Val steps) const {
  Val total = slot.stage + steps;
  return {total % schedule.stages, slot.phase ^ (total / schedule.stages & 1)};
}

void Ring::setUp(Val warp) {
  e.when(equal(gpu.warp, warp), [&] {
    e.when(gpu.elect(), [&] {
      for (Operand &operand :
           llvm::concat<Operand>(kernel.factors, kernel.outputs))
        for (Val map : operand.tensorMaps)
          NVVM::PrefetchOp::create(e, {}, {}, map, Value(), /*tensormap=*/true);
      int64_t readers = 4 * schedule.workers.volume() * sharers;
      for (int64_t stage = 0; stage < schedule.stages; ++stage) {
        full(e.i32(stage)).initialize(1);
        empty(e.i32(stage)).initialize(readers);
      }
      Barrier::publish(gpu);
    });
  });
  if (sharers == 1)
    return gpu.syncBlock();
  gpu.arriveAtCluster();
  gpu.awaitCluster();
}

void Ring::release(Val stage) {
  e.when(gpu.lane < sharers, [&] {
    (sharers == 1 ? empty(stage) : empty(stage).inBlock(gpu.lane)).arrive();
  });
}

Slot Ring::forEachEmpty(Slot start, Val count,
                        function_ref<void(Val, Val)> body) {
  Vals end =
      e.loop(0, count, 1, {start.stage, start.phase}, [&](Val step, Vals at) {
        empty(at[0]).await(at[1]);
        body(step, at[0]);
        Slot slot = next({at[0], at[1]});
        return Vals{slot.stage, slot.phase};
      });
  return {end[0], end[1]};
}

void Ring::produce(TileOrder &order) {
  // The first tile's place is worked out while the kernel before still runs.
  auto carry = [&](Slot slot, Val number) {
    Job job = order.getJob(number);
    Vals carried = {slot.stage, slot.phase, job.steps};
    carried.append(job.origin);
    return carried;
  };
  Vals initial = carry({e.i32(0), e.i32(1)}, gpu.cluster);

  gpu.awaitPredecessor();
  Val stride = gpu.countClusters();
  Vals done = e.loop(
      gpu.cluster, order.end, stride, initial, [&](Val tile, Vals carried) {
        Coord origin(Vals(llvm::drop_begin(carried, 3)));
        Slot end = forEachEmpty(
            {carried[0], carried[1]}, carried[2], [&](Val step, Val stage) {
              full(stage).arriveExpecting(layout.stageBytes);
              for (unsigned factor : {0, 1})
                loadTile(factor, stage,
                         origin.moved(Axis::K, step * schedule.tile.k));
            });
        return carry(end, min(tile + stride, order.end - 1));
      });
  // Peers arrive at this block's barriers, which must outlive that.
  if (sharers > 1)
    forEachEmpty({done[0], done[1]}, e.i32(schedule.stages), [](Val, Val) {});
}

void Ring::forEachBox(unsigned factor, const Coord &origin, Term row,
                      function_ref<void(int64_t, Val, ValueRange)> body) {
  const WgmmaLayout::Slabs &slabs = layout.slabs[factor];
  Axis inner = getFreeAxis(factor), outer = Axis::K;
  if (kernel.traits.isKMajor(factor))
    std::swap(inner, outer);
  for (int64_t box = 0; box < slabs.copies * slabs.count; ++box) {
    auto [copy, slab] = std::ldiv(box, slabs.count);
    Coord from =
        origin.moved(outer, row).moved(inner, slab * slabs.rowBytes / 2);
    body(box, kernel.factors[factor].tensorMaps[copy],
         getBoxCoordinates(kernel.factors[factor], from, inner, outer));
  }
}

void Ring::loadTile(unsigned factor, Val stage, const Coord &origin) {
  const WgmmaLayout::Slabs &slabs = layout.slabs[factor];
  // Ranks count down the cluster's columns. A row of blocks shares the lhs.
  int64_t height = schedule.cluster.m, pitch = factor ? 1 : height;
  Val place = gpu.rank / pitch % slabs.sharers;
  int64_t peers = 0;
  for (int64_t peer = 0; peer < slabs.sharers; ++peer)
    peers |= 1 << (peer * pitch);
  Val mask = (e.i32(peers) << (gpu.rank - place * pitch)).to(e.getI16Type());
  Val row = place * (slabs.rows / slabs.sharers);
  // A split's factors are read once, and should not push its parts out of L2.
  Value hint = kernel.op.getPartial() ? gpu.getEvictFirstPolicy() : Value();

  forEachBox(factor, origin, row, [&](int64_t box, Val map, ValueRange at) {
    Val to = advance(getTile(stage, factor),
                     (row + box * slabs.rows) * slabs.rowBytes);
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        e,
        e.emit<LLVM::AddrSpaceCastOp>(e.getType<LLVM::LLVMPointerType>(7), to),
        map, at, full(stage).address, ValueRange(),
        slabs.sharers > 1 ? Value(mask) : Value(), hint,
        NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false, NVVM::CTAGroupKindAttr(),
        Value());
  });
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
      forEachBox(factor, job.origin.moved(Axis::K, step * schedule.tile.k), 0,
                 [&](int64_t, Val map, ValueRange at) {
                   NVVM::CpAsyncBulkTensorPrefetchOp::create(
                       e, map, at, ValueRange(), NVVM::TMALoadMode::TILE,
                       Value());
                 });
    };
    e.when(equal(gpu.warp, factor), [&] {
      e.when(gpu.elect(), [&] {
        e.loop(along(job.origin, across) / extent, steps,
               ceilDiv(kernel.size(across), extent), call);
      });
    });
  }
}
