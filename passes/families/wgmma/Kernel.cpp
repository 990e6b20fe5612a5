//===- Kernel.cpp - The warp-specialised Hopper kernel --------------------===//
//
// A block stays on its multiprocessor and walks over tiles. One producer thread
// fills a ring of stages by TMA, running ahead across tiles; a warpgroup does
// if rows are gathered. One or two
// consumer warpgroups multiply the stages: together on one tile or, in
// ping-pong, each on its own, so that one's epilogue hides behind the other's
// main loop.
//
//===----------------------------------------------------------------------===//

#include "passes/families/tiled/ClusterSum.h"
#include "passes/families/tiled/Relay.h"
#include "passes/families/tiled/TileEpilogue.h"
#include "passes/families/wgmma/Backlog.h"
#include "passes/families/wgmma/MainLoop.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class Consumer {
public:
  Consumer(TileKernel &kernel, const WgmmaLayout &layout, TileOrder &order,
           Ring &ring)
      : kernel(kernel), e(kernel.e), schedule(kernel.schedule), layout(layout),
        order(order), ring(ring), tile(getWarpTile()) {}

  void emit() {
    if (!kernel.traits.cut) {
      // The first step waits for its scales, so they go before the factors.
      Job first = order.getJob(kernel.cluster);
      prefetchScales(first);
      ring.prefetch(first);
    }
    kernel.create<tile::AwaitPredecessorOp>();
    // The launch has blocks for the most tiles that groups can take.
    if (schedule.cluster.k > 1)
      return kernel.traits.cut
                 ? e.when(kernel.cluster < order.end, [&] { workInCluster(); })
                 : workInCluster();
    if (layout.hasBacklog(countOps(kernel.op.getBody())))
      workWithBacklog();
    else
      workTileByTile();
    getOutlet({}).drain();
  }

private:
  /// The named barriers of ping-pong's two turns, and of all consumers.
  static constexpr int64_t kTurnBarrier = 1, kConsumerBarrier = 3;

  WarpTile getWarpTile() {
    Val worker = schedule.workers.volume() == 1 ? e.i32(0) : kernel.warp / 4;
    int64_t rows = layout.rowBlocks * WgmmaLayout::kRows;
    Type element = kernel.traits.narrow == KernelTraits::Narrow::Integer
                       ? Type(e.getI32Type())
                       : e.getF32Type();
    return {kernel,
            tile::FragmentType::get({rows, layout.columns, element},
                                    {tile::Spread::Wgmma}),
            tile::FragmentType::get(
                {ChunkLayout::kRows, layout.chunks.columns, element},
                {tile::Spread::Mma}),
            worker * (schedule.workers.m > 1 ? rows : 0),
            worker * (schedule.workers.n > 1 ? layout.columns : 0)};
  }

  Outlet getOutlet(Val tilesDone) {
    return {tile, layout.chunks, layout.stagingOffset, tilesDone};
  }

  /// The job with `number`. Its part of each input comes into L2 while the main
  /// loop runs.
  Job begin(Val number) {
    Job job = order.getJob(number);
    for (const Operand &input : kernel.inputs) {
      // A factor of a side product has its own loop in place of M or N.
      int64_t depth = input.access.getOwnK();
      Axis rows = depth && input.follows(Axis::N) ? Axis::K : Axis::M,
           columns = depth && rows == Axis::M ? Axis::K : Axis::N;
      Coord at = job.origin;
      along(at, Axis::K) = kernel.index(0);
      if (input.base && (input.isUnit(rows) || input.isUnit(columns)))
        kernel.create<tile::PrefetchOp>(
            kernel.view(input, at, rows, columns), along(at, rows),
            along(at, columns), rows == Axis::K ? depth : schedule.tile.m,
            columns == Axis::K ? depth : schedule.tile.n,
            4 * schedule.workers.volume());
    }
    if (kernel.traits.cut)
      prefetchScales(job);
    else if (kernel.traits.hasPrologue)
      e.when(number > kernel.cluster, [&] { prefetchScales(job); });
    // Else each step would wait for L2, behind all that TMA has asked for.
    constexpr int64_t kMostRows = 128, kLeastGroup = 128;
    forEachScale([&](const Operand &scale, Axis free) {
      if (!kernel.traits.cut &&
          along(scale.access.getStrides(), Axis::K) != 1 &&
          scale.getDigits(Axis::K).getStep() >= kLeastGroup &&
          getExtent(free) <= kMostRows)
        prefetchScale(job, scale, free, /*near=*/true);
    });
    return job;
  }

  int64_t getExtent(Axis free) const {
    return free == Axis::M ? schedule.tile.m : schedule.tile.n;
  }

  /// Those that change along K, and lie in lines.
  void forEachScale(function_ref<void(const Operand &, Axis free)> visit) {
    if (kernel.traits.hasPrologue)
      for (unsigned factor : {0, 1})
        for (const Operand *scale : kernel.getModifiers(factor))
          if (scale->base && scale->follows(Axis::K) &&
              !scale->access.getIndexed() &&
              llvm::is_contained(
                  {along(scale->access.getStrides(), Axis::K),
                   along(scale->access.getStrides(), getFreeAxis(factor))},
                  1))
            visit(*scale, getFreeAxis(factor));
  }

  /// A scale is loaded only a step ahead, which is too late for DRAM.
  void prefetchScales(const Job &job) {
    forEachScale([&](const Operand &scale, Axis free) {
      prefetchScale(job, scale, free, /*near=*/false);
    });
  }

  void prefetchScale(const Job &job, const Operand &scale, Axis free,
                     bool near) {
    constexpr int64_t kLength = 4096;
    Val first = along(job.origin, Axis::K),
        view = kernel.view(scale, job.origin, free, Axis::K);
    e.loop(first, first + job.steps.to(first.getType()) * schedule.tile.k,
           kLength, [&](Val k) {
             kernel.create<tile::PrefetchOp>(
                 view, along(job.origin, free), k, getExtent(free), kLength,
                 4 * schedule.workers.volume(), near);
           });
  }

  void workInCluster() {
    Job job = begin(kernel.cluster);
    llvm::SaveAndRestore inGroup = confine(kernel, job.bounds);
    Vals sums = runMainLoop(tile, layout, ring, job, ring.getFirst());
    kernel.create<tile::MeetOp>(e.i32(kConsumerBarrier), 4 * layout.consumers);
    finishInCluster(tile, sums, job.origin, layout.consumers * kWarpgroupSize);
  }

  void workTileByTile() {
    Val group = kernel.warp / 4, first = kernel.cluster, slot = ring.getFirst(),
        tilesDone = e.i32(0);
    int64_t turns = schedule.pingpong ? 2 : 1;
    if (schedule.pingpong) {
      first = first + group * kernel.clusters;
      slot = ring.advance(slot, group * order.getJob(kernel.cluster).steps);
    }
    e.loop(first, order.end, kernel.clusters * turns, Carried(slot, tilesDone),
           [&](Val number) {
             Job job = begin(number);
             llvm::SaveAndRestore inGroup = confine(kernel, job.bounds);
             TileEpilogue epilogue(tile, job.origin);
             if (schedule.pingpong)
               e.when(number > kernel.cluster, [&] {
                 kernel.create<tile::MeetOp>(group + kTurnBarrier, 8);
               });
             auto passTurn = [&] {
               if (schedule.pingpong)
                 e.when(number + kernel.clusters < order.end, [&] {
                   kernel.create<tile::MeetOp>((group ^ 1) + kTurnBarrier, 8,
                                               /*in_passing=*/true);
                 });
             };
             Vals sums = runMainLoop(tile, layout, ring, job, slot,
                                     {.allIssued = passTurn});
             finishOrSuspend(kernel, job, sums[0],
                             [&] { epilogue.run(sums, getOutlet(tilesDone)); });
             slot = ring.advance(slot, job.steps * turns);
             tilesDone = job.suspends
                             ? select(job.suspends, tilesDone, tilesDone + 1)
                             : tilesDone + 1;
           });
  }

  void workWithBacklog() {
    Val slot = ring.getFirst(), tilesDone = e.i32(0);
    Backlog backlog(tile);
    e.loop(kernel.cluster, order.end, kernel.clusters,
           Carried(slot, tilesDone, backlog.waits, backlog.origin,
                   backlog.bounds, backlog.outputs),
           [&](Val number) {
             Job job = begin(number);
             llvm::SaveAndRestore inGroup = confine(kernel, job.bounds);
             // Its inputs have no registers until the backlog is gone.
             std::optional<TileEpilogue> epilogue;
             Vals sums = runMainLoop(
                 tile, layout, ring, job, slot,
                 {[&](Val step) {
                    backlog.storeDue(getOutlet(tilesDone), step, job.steps);
                  },
                  [&] { epilogue.emplace(tile, job.origin); }});
             backlog.hold(job, epilogue->computeAll(sums));
             slot = ring.advance(slot, job.steps);
             tilesDone = tilesDone + 1;
           });
    backlog.storeAll(getOutlet(tilesDone));
  }

  TileKernel &kernel;
  Emitter &e;
  const Schedule &schedule;
  const WgmmaLayout &layout;
  TileOrder &order;
  Ring &ring;
  WarpTile tile;
};
} // namespace

void bmm::emitWgmmaKernel(TileKernel &kernel) {
  WgmmaLayout layout(kernel.traits, kernel.schedule);
  int64_t consumers = 4 * layout.consumers;
  TileOrder order(kernel);
  Ring ring(kernel, layout, consumers);
  order.findGroups(layout, /*mustStep=*/true);
  kernel.role("consumer", consumers,
              layout.movesRegisters ? layout.registers : 0,
              [&] { Consumer(kernel, layout, order, ring).emit(); });
  kernel.role("producer", kernel.warps - consumers,
              layout.movesRegisters ? layout.producerRegisters : 0,
              [&] { ring.produce(order); });
}
