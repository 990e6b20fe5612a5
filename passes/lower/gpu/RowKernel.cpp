//===- RowKernel.cpp - A group of threads for each row --------------------===//

#include "passes/lower/Families.h"
#include "passes/lower/Row.h"
#include "passes/lower/SkewedRow.h"
#include "passes/lower/gpu/Barrier.h"

using namespace mlir;
using namespace mlir::bmm;

void bmm::emitRowKernel(Kernel &kernel) {
  Emitter &e = kernel.e;
  const MNK &workers = kernel.schedule.workers;
  RowLayout layout(kernel.traits, kernel.schedule);
  Gpu gpu(kernel, layout, layout.blocksPerCore);

  // Threads past the last row repeat it, so that they reach every barrier.
  Val m = kernel.size(Axis::M), count = kernel.countBatches() * m;
  Val wanted = gpu.cluster * workers.m + gpu.thread / workers.n,
      row = min(wanted, count - 1);
  Val place = gpu.rank * workers.n + gpu.thread % workers.n;
  Coord origin = kernel.locate(row / m, kernel.traits.batchRank ? row % m : row,
                               kernel.index(0) + place * layout.run);
  if (layout.skewed)
    origin = alignRun(kernel, origin);

  int64_t turn = 0, blocks = kernel.schedule.cluster.n,
          warps = layout.threads / kWarpSize;
  // Two buffers take turns, so that one barrier for each reduction is enough.
  auto getBarrier = [&](int64_t index) {
    return Barrier{gpu, advance(gpu.shared, 2 * layout.bufferBytes +
                                                kBarrierBytes * index)};
  };
  if (blocks > 1) {
    e.when(equal(gpu.thread, 0), [&] {
      for (int64_t index : {0, 1})
        getBarrier(index).initialize(1);
      Barrier::publish(gpu);
    });
    gpu.arriveAtCluster();
  }
  // Each warp sends its value to every block.
  auto exchange = [&](Val buffer, Val value) {
    if (turn == 0)
      gpu.awaitCluster();
    Barrier barrier = getBarrier(turn % 2);
    Val slot = advance(buffer, gpu.rank * warps + gpu.warp, value.getType());
    e.when(gpu.lane < blocks, [&] {
      barrier.inBlock(gpu.lane).send(gpu.inBlock(gpu.lane, slot), value);
    });
    e.when(equal(gpu.thread, 0), [&] {
      barrier.arriveExpecting(blocks * warps * getByteWidth(value.getType()));
    });
    barrier.await(turn / 2 % 2);
  };
  auto combineThreads = [&](Combiner combiner, Val value) {
    value = combineLanes(combiner, value, std::min(workers.n, kWarpSize) - 1);
    if (layout.warpsPerRow == 1)
      return value;
    Type type = value.getType();
    Val buffer = advance(gpu.shared, turn % 2 * layout.bufferBytes);
    if (blocks > 1) {
      exchange(buffer, value);
    } else {
      e.when(equal(gpu.lane, 0),
             [&] { store(advance(buffer, gpu.warp, type), value); });
      gpu.syncBlock();
    }
    ++turn;
    Val peer = (gpu.warp & -layout.warpsPerRow) + gpu.lane % layout.warpsPerRow;
    Val slot = advance(buffer, peer, type);
    value = load(slot, type);
    for (int64_t block = 1; block < blocks; ++block)
      value = combine(combiner, value,
                      load(advance(slot, block * warps, type), type));
    return combineLanes(combiner, value, layout.warpsPerRow - 1);
  };
  gpu.awaitPredecessor();
  kernel.withinBounds(Axis::M, [&] {
    emitRow(kernel, {origin, layout.elements / layout.run, layout.run,
                     wanted < count, combineThreads});
  });
}
