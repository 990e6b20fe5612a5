//===- ColumnKernel.cpp - Rows that lie across memory ---------------------===//

#include "passes/families/row/Layout.h"
#include "passes/families/row/Row.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

void bmm::emitGpuColumns(Kernel &kernel) {
  RowLayout layout(kernel.traits, kernel.schedule);
  Gpu gpu(kernel,
          {layout.threads, 1, layout.blocksPerCore, layout.sharedBytes > 0},
          kernel.op.getIndexType());
  int64_t rows = kernel.schedule.workers.m, turn = 0;
  Val own = gpu.thread % rows;
  // Threads past the last row repeat it, so that they reach every barrier.
  Val m = kernel.size(Axis::M), count = kernel.countBatches() * m;
  Val wanted = gpu.cluster * rows + own, row = min(wanted, count - 1);
  Coord origin =
      kernel.locate(row / m, kernel.traits.batchRank ? row % m : row,
                    kernel.index(0) + gpu.thread / rows * layout.run);

  // Two buffers take turns, so that one barrier for each turn is enough.
  auto combineWarps = [&](Combiner combiner, Val value) {
    Type type = value.getType();
    Val slots = advance(advance(gpu.shared, turn++ % 2 * layout.bufferBytes),
                        own, type);
    kernel.e.when(gpu.lane < rows, [&] {
      store(advance(slots, gpu.thread / std::max(rows, kWarpSize) * rows, type),
            value);
    });
    gpu.syncBlock();
    // Lanes that share a row divide the warps among them.
    int64_t sharing =
        std::clamp<int64_t>(kWarpSize / rows, 1, layout.warpsPerRow);
    slots = advance(slots, gpu.lane / rows % sharing * rows, type);
    Vals parts;
    for (int64_t warp = 0; warp < layout.warpsPerRow; warp += sharing)
      parts.push_back(load(advance(slots, warp * rows, type), type));
    return combineLanes(combiner, combineAll(combiner, parts),
                        (sharing - 1) * rows);
  };
  auto combineThreads = [&](ArrayRef<Combiner> combiners, Vals values) {
    for (auto [combiner, value] : llvm::zip(combiners, values)) {
      value = combineLanes(combiner, value, (kWarpSize - 1) & -rows);
      if (layout.warpsPerRow > 1)
        value = combineWarps(combiner, value);
    }
    return values;
  };
  gpu.awaitPredecessor();
  emitRow(kernel, layout, origin, wanted < count, combineThreads);
}
