//===- RowKernel.cpp - A group of threads for each row --------------------===//

#include "passes/lower/Families.h"
#include "passes/lower/Row.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

void bmm::emitRowKernel(Kernel &kernel) {
  Emitter &e = kernel.e;
  const MNK &workers = kernel.schedule.workers;
  RowLayout layout(kernel.traits, kernel.schedule);
  Gpu gpu(kernel, layout, 1);

  // Threads past the last row repeat it, so that they reach every barrier.
  Val m = kernel.size(Axis::M), count = kernel.countBatches() * m;
  Val wanted = gpu.cluster * workers.m + gpu.thread / workers.n,
      row = min(wanted, count - 1);
  Coord origin =
      kernel.locate(row / m, kernel.traits.batchRank ? row % m : row,
                    kernel.index(0) + gpu.thread % workers.n * layout.run);

  int64_t turn = 0;
  auto combineThreads = [&](Combiner combiner, Val value) {
    value = combineLanes(combiner, value, std::min(workers.n, kWarpSize) - 1);
    if (layout.warpsPerRow == 1)
      return value;
    // Two buffers take turns, so that one barrier for each reduction is enough.
    Val buffer = advance(gpu.shared, turn++ % 2 * layout.sharedBytes / 2);
    e.when(equal(gpu.lane, 0),
           [&] { store(advance(buffer, gpu.warp, value.getType()), value); });
    gpu.syncBlock();
    Val peer = (gpu.warp & -layout.warpsPerRow) + gpu.lane % layout.warpsPerRow;
    return combineLanes(
        combiner, load(advance(buffer, peer, value.getType()), value.getType()),
        layout.warpsPerRow - 1);
  };
  gpu.awaitPredecessor();
  emitRow(kernel, {origin, layout.elements / layout.run, layout.run,
                   wanted < count, combineThreads});
}
