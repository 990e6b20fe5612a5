//===- GpuKernel.cpp - A group of threads for each row --------------------===//

#include "passes/families/row/Layout.h"
#include "passes/families/row/Row.h"
#include "passes/families/row/SkewedRow.h"
#include "passes/lower/gpu/Barrier.h"

using namespace mlir;
using namespace mlir::bmm;

void bmm::emitGpuRows(Kernel &kernel, Val firstBlock) {
  Emitter &e = kernel.e;
  const MNK &workers = kernel.schedule.workers;
  RowLayout layout(kernel.traits, kernel.schedule);
  Gpu gpu(kernel,
          {layout.threads, kernel.schedule.cluster.n, layout.blocksPerCore,
           layout.sharedBytes > 0},
          kernel.op.getIndexType());

  int64_t turn = 0, blocks = kernel.schedule.cluster.n,
          warps = layout.threads / kWarpSize;
  // Two buffers take turns, so that one barrier for each turn is enough.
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
  // A buffer has a slot for each value, and in that for each warp of each
  // block.
  auto getSlot = [&](size_t index, Val warp, Type type) {
    Val buffer = advance(gpu.shared, turn % 2 * layout.bufferBytes);
    return advance(advance(buffer, warp, type), index * blocks * warps, type);
  };
  // Each warp sends its values to every block.
  auto exchange = [&](ArrayRef<Val> values) {
    if (turn == 0)
      gpu.awaitCluster();
    Barrier barrier = getBarrier(turn % 2);
    Type type = values[0].getType();
    e.when(gpu.lane < blocks, [&] {
      for (auto [index, value] : llvm::enumerate(values)) {
        Val slot = getSlot(index, gpu.rank * warps + gpu.warp, type);
        barrier.inBlock(gpu.lane).send(gpu.inBlock(gpu.lane, slot), value);
      }
    });
    e.when(equal(gpu.thread, 0), [&] {
      barrier.arriveExpecting(blocks * warps * std::ssize(values) *
                              getByteWidth(type));
    });
    barrier.await(turn / 2 % 2);
  };
  auto combineWarps = [&](ArrayRef<Combiner> combiners,
                          MutableArrayRef<Val> values) {
    Type type = values[0].getType();
    if (blocks > 1) {
      exchange(values);
    } else {
      e.when(equal(gpu.lane, 0), [&] {
        for (auto [index, value] : llvm::enumerate(values))
          store(getSlot(index, gpu.warp, type), value);
      });
      gpu.syncBlock();
    }
    Val peer = (gpu.warp & -layout.warpsPerRow) + gpu.lane % layout.warpsPerRow;
    for (auto [index, combiner, value] : llvm::enumerate(combiners, values)) {
      Val slot = getSlot(index, peer, type);
      value = load(slot, type);
      for (int64_t block = 1; block < blocks; ++block)
        value = combine(combiner, value,
                        load(advance(slot, block * warps, type), type));
      value = combineLanes(combiner, value, layout.warpsPerRow - 1);
    }
    ++turn;
  };
  auto combineThreads = [&](ArrayRef<Combiner> combiners, Vals values) {
    for (auto [combiner, value] : llvm::zip(combiners, values))
      value = combineLanes(combiner, value, std::min(workers.n, kWarpSize) - 1);
    if (layout.warpsPerRow == 1)
      return values;
    // A buffer has room for one f64 of each warp, or two f32.
    for (size_t first = 0, count = 0; first < values.size(); first += count) {
      bool pairs = first + 1 < values.size() &&
                   values[first].getType().isF32() &&
                   values[first + 1].getType().isF32();
      count = pairs ? 2 : 1;
      combineWarps(combiners.slice(first, count),
                   MutableArrayRef(values).slice(first, count));
    }
    return values;
  };
  Val column = kernel.index(0) +
               (gpu.rank * workers.n + gpu.thread % workers.n) * layout.run;
  if (kernel.traits.countFolds())
    return foldRows(
        kernel, layout, gpu, column, [&](const Coord &at, Val stores) {
          Vals folded = emitRow(kernel, layout, at, stores, combineThreads);
          // The next row starts with the first buffer again.
          if (turn % 2)
            gpu.syncBlock();
          return folded;
        });

  // The last rows go first. Their writer has left them in L2, and the next
  // kernel finds the first ones there.
  Val m = kernel.size(Axis::M), count = kernel.countBatches() * m,
      number = gpu.cluster - firstBlock;
  // Threads past the last row repeat it, so that they reach every barrier.
  Val wanted = ((count - 1) / workers.m - number) * workers.m +
               gpu.thread / workers.n,
      row = min(wanted, count - 1);
  Coord origin =
      kernel.locate(row / m, kernel.traits.batchRank ? row % m : row, column);
  if (layout.skewed)
    origin = alignRun(kernel, origin);
  gpu.awaitPredecessor();
  emitRow(kernel, layout, origin, wanted < count, combineThreads);
}
