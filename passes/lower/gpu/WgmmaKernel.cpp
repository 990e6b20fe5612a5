//===- WgmmaKernel.cpp - The warp-specialised Hopper kernel ---------------===//
//
// A block stays on its multiprocessor and walks over tiles. One producer thread
// fills a ring of stages by TMA, running ahead across tiles. One or two
// consumer warpgroups multiply the stages: together on one tile or, in
// ping-pong, each on its own, so that one's epilogue hides behind the other's
// main loop.
//
//===----------------------------------------------------------------------===//

#include "passes/lower/Families.h"
#include "passes/lower/gpu/Backlog.h"
#include "passes/lower/gpu/ClusterSum.h"
#include "passes/lower/gpu/MainLoop.h"
#include "passes/lower/gpu/Relay.h"
#include "passes/schedule/Model.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class WgmmaKernel {
public:
  explicit WgmmaKernel(Kernel &kernel)
      : kernel(kernel), e(kernel.e), schedule(kernel.schedule),
        layout(kernel.traits, schedule), gpu(kernel, layout, 1), order(gpu),
        ring(gpu, layout) {}

  void emit() {
    Val producerWarp = e.i32(layout.consumers * 4);
    ring.setUp(producerWarp);
    e.branch(
        gpu.warp < producerWarp,
        [&] {
          moveRegisters(232, NVVM::SetMaxRegisterAction::increase);
          consume();
          return Vals();
        },
        [&] {
          moveRegisters(40, NVVM::SetMaxRegisterAction::decrease);
          e.when(equal(gpu.warp, producerWarp),
                 [&] { e.when(gpu.elect(), [&] { ring.produce(order); }); });
          return Vals();
        });
  }

private:
  /// The named barriers of ping-pong's two turns, and of all consumers.
  static constexpr int64_t kTurnBarrier = 1, kConsumerBarrier = 3;

  void moveRegisters(uint32_t count, NVVM::SetMaxRegisterAction action) {
    if (layout.movesRegisters)
      NVVM::SetMaxRegisterOp::create(e, count, action);
  }

  void consume() {
    Val worker = schedule.pingpong ? e.i32(0) : gpu.warp / 4;
    row = worker % schedule.workers.m * (layout.rowBlocks * WgmmaLayout::kRows);
    WarpTile tile(gpu, layout.chunks, row + gpu.warp % 4 * 16,
                  worker / schedule.workers.m * layout.columns,
                  layout.rowBlocks, WgmmaLayout::kRows, layout.columns);
    ring.prefetch(order.getJob(gpu.cluster));
    gpu.awaitPredecessor();

    if (schedule.cluster.k > 1)
      return consumeInCluster(tile);
    if (layout.hasBacklog(countOps(kernel.op.getBody())))
      consumeWithBacklog(tile);
    else
      consumeTileByTile(tile);
    StagingSink::drain(gpu, layout.chunks);
  }

  void consumeInCluster(const WarpTile &tile) {
    Job job = order.getJob(gpu.cluster);
    prefetchInputs(job.origin);
    Vals sums = multiply(tile, job, {e.i32(0), e.i32(0)}, {});
    int64_t threads = layout.consumers * kWarpgroupSize;
    gpu.syncGroup(e.i32(kConsumerBarrier), threads);
    finishInCluster(gpu, {tile.layout, sums}, job.origin, threads);
  }

  void consumeTileByTile(const WarpTile &tile) {
    Val group = gpu.warp / 4, stride = gpu.countClusters(), first = gpu.cluster;
    Slot start{e.i32(0), e.i32(0)};
    int64_t turns = schedule.pingpong ? 2 : 1;
    if (schedule.pingpong) {
      first = first + group * stride;
      start = ring.skip(start, group * order.getJob(gpu.cluster).steps);
    }
    e.loop(
        first, order.end, stride * turns, {start.stage, start.phase, e.i32(0)},
        [&](Val number, Vals carried) {
          Slot slot{carried[0], carried[1]};
          Job job = order.getJob(number);
          prefetchInputs(job.origin);
          Epilogue epilogue(kernel, tile.layout, job.origin);
          if (schedule.pingpong)
            e.when(number > gpu.cluster, [&] {
              gpu.syncGroup(group + kTurnBarrier, 2 * kWarpgroupSize);
            });
          auto passTurn = [&] {
            if (schedule.pingpong)
              e.when(number + stride < order.end, [&] {
                NVVM::BarrierArriveOp::create(e, (group ^ 1) + kTurnBarrier,
                                              e.i32(2 * kWarpgroupSize));
              });
          };
          Vals sums = multiply(tile, job, slot, {.allIssued = passTurn});
          StagingSink sink = getSink(tile, carried[2]);
          Relay(gpu, layout).end(job, sums, [&] { epilogue.run(sums, sink); });
          slot = ring.skip(slot, job.steps * turns);
          Val stored = carried[2] + 1;
          return Vals{slot.stage, slot.phase,
                      job.suspends ? select(job.suspends, carried[2], stored)
                                   : stored};
        });
  }

  void consumeWithBacklog(const WarpTile &tile) {
    // A slot, the count of tiles, and the backlog.
    Vals initial = {e.i32(0), e.i32(0), e.i32(0)};
    initial.append(Backlog::getEmpty(kernel, tile.layout));
    auto getBacklog = [&](ArrayRef<Val> carried) {
      return Backlog(kernel, tile.layout, carried.drop_front(3));
    };
    Vals done = e.loop(
        gpu.cluster, order.end, gpu.countClusters(), initial,
        [&](Val number, const Vals &carried) {
          Slot slot{carried[0], carried[1]};
          Job job = order.getJob(number);
          prefetchInputs(job.origin);
          StagingSink sink = getSink(tile, carried[2]);
          // Its inputs have no registers until the backlog is gone.
          std::optional<Epilogue> epilogue;
          Vals sums = multiply(
              tile, job, slot,
              {[&](Val step) {
                 getBacklog(carried).storeDue(sink, step, job.steps);
               },
               [&] { epilogue.emplace(kernel, tile.layout, job.origin); }});
          slot = ring.skip(slot, job.steps);
          Vals next = {slot.stage, slot.phase, carried[2] + 1};
          next.append(Backlog::get(job.origin, *epilogue, sums));
          return next;
        });
    StagingSink sink = getSink(tile, done[2]);
    getBacklog(done).storeAll(sink);
  }

  Vals multiply(const WarpTile &tile, const Job &job, Slot start,
                Meanwhile meanwhile) {
    return runMainLoop(gpu, layout, ring, job, start, row, tile.column,
                       meanwhile);
  }

  StagingSink getSink(const WarpTile &tile, Val tilesDone) {
    return {gpu, tile, advance(gpu.shared, layout.stagingOffset), tilesDone};
  }

  /// Brings the tile's part of each input into L2 while the main loop runs.
  void prefetchInputs(const Coord &origin) {
    int64_t threads = schedule.workers.volume() * kWarpgroupSize;
    for (auto [input, traits] :
         llvm::zip(kernel.inputs, kernel.traits.inputs)) {
      if (!traits.unit)
        continue;
      bool alongN = traits.unit == Axis::N;
      Axis across = alongN ? Axis::M : Axis::N;
      int64_t length = alongN ? schedule.tile.n : schedule.tile.m;
      int64_t rows = !input.follows(across)
                         ? 1
                         : schedule.tile.m * schedule.tile.n / length;
      int64_t line = 128 / traits.bytes,
              lines = llvm::divideCeilSigned(length, line);
      e.loop(gpu.thread % threads, e.i32(rows * lines), threads,
             [&](Val index) {
               Coord at = origin.moved(across, index / lines)
                              .moved(*traits.unit, index % lines * line);
               for (Axis axis : {Axis::M, Axis::N})
                 along(at, axis) = min(along(at, axis), kernel.size(axis) - 1);
               gpu.prefetch(input.getAddress(at));
             });
    }
  }

  Kernel &kernel;
  Emitter &e;
  const Schedule &schedule;
  WgmmaLayout layout;
  Gpu gpu;
  TileOrder order;
  Ring ring;
  /// The first of the warpgroup's rows in a tile.
  Val row;
};
} // namespace

void bmm::emitWgmmaKernel(Kernel &kernel) { WgmmaKernel(kernel).emit(); }
