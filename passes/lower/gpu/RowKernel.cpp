//===- RowKernel.cpp - A group of threads for each row --------------------===//

#include "passes/lower/Families.h"
#include "passes/lower/Row.h"
#include "passes/lower/SkewedRow.h"
#include "passes/lower/gpu/Gpu.h"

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

  int64_t turn = 0, blocks = kernel.schedule.cluster.n;
  auto reductions =
      int64_t(llvm::range_size(kernel.op.getBody()->getOps<AcrossOp>()));
  auto combineThreads = [&](Combiner combiner, Val value) {
    value = combineLanes(combiner, value, std::min(workers.n, kWarpSize) - 1);
    if (layout.warpsPerRow == 1)
      return value;
    // Two buffers take turns, so that one barrier for each reduction is enough.
    Type type = value.getType();
    Val buffer = advance(gpu.shared, turn++ % 2 * layout.sharedBytes / 2);
    e.when(equal(gpu.lane, 0),
           [&] { store(advance(buffer, gpu.warp, type), value); });
    Val peer = (gpu.warp & -layout.warpsPerRow) + gpu.lane % layout.warpsPerRow;
    Val slot = advance(buffer, peer, type);
    if (blocks == 1) {
      gpu.syncBlock();
      value = load(slot, type);
    } else {
      gpu.arriveAtCluster();
      gpu.awaitCluster();
      value = load(gpu.inBlock(e.i32(0), slot), type);
      for (int64_t block = 1; block < blocks; ++block)
        value = combine(combiner, value,
                        load(gpu.inBlock(e.i32(block), slot), type));
    }
    value = combineLanes(combiner, value, layout.warpsPerRow - 1);
    // A block's shared memory must outlive its peers' last reads.
    if (blocks > 1 && turn == reductions)
      gpu.arriveAtCluster();
    return value;
  };
  gpu.awaitPredecessor();
  emitRow(kernel, {origin, layout.elements / layout.run, layout.run,
                   wanted < count, combineThreads});
  if (blocks > 1)
    gpu.awaitCluster();
}
