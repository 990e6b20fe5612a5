//===- Folds.cpp - Reducing down the rows of a block ----------------------===//
//
// A thread has the same columns of each row that it takes, and so keeps their
// totals in registers. The block combines those once, for one part of the fold.
//
//===----------------------------------------------------------------------===//

#include "passes/families/row/Layout.h"
#include "passes/families/row/Row.h"
#include "passes/lower/Memory.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

/// Each run is combined, and stored, by one of the block's rows of threads.
static void storeFold(Kernel &kernel, const RowLayout &layout, Gpu &gpu,
                      const Operand &output, ArrayRef<Val> runs,
                      const Coord &origin) {
  const MNK &workers = kernel.schedule.workers;
  auto storeTotal = [&](int64_t run, Val total) {
    storeRun(kernel, output, origin.moved(Axis::N, run * layout.pitch), Axis::N,
             total);
  };
  if (workers.m == 1) {
    for (auto [run, total] : llvm::enumerate(runs))
      storeTotal(int64_t(run), total);
    return;
  }
  // Shared memory is [run][thread].
  Type type = runs[0].getType();
  auto getSlot = [&](size_t run, Val thread) {
    return advance(advance(gpu.shared, layout.foldOffset),
                   thread + run * layout.threads, type);
  };
  for (auto [run, total] : llvm::enumerate(runs))
    store(getSlot(run, gpu.thread), total);
  gpu.syncBlock();
  for (int64_t run = 0; run < std::ssize(runs); ++run)
    kernel.e.when(equal(gpu.thread / workers.n, run % workers.m), [&] {
      Val place = gpu.thread % workers.n;
      Vals parts;
      for (int64_t row = 0; row < workers.m; ++row)
        parts.push_back(load(getSlot(run, place + row * workers.n), type));
      storeTotal(run, combineAll(output.access.getFold().getBy(), parts));
    });
  gpu.syncBlock();
}

void bmm::foldRows(Kernel &kernel, const RowLayout &layout, Gpu &gpu,
                   Val column,
                   function_ref<Vals(const Coord &, Val stores)> takeRow) {
  Emitter &e = kernel.e;
  const MNK &tile = kernel.schedule.tile, &workers = kernel.schedule.workers;
  size_t runs = layout.elements / layout.run;
  SmallVector<Combiner> combiners;
  for (const Operand &output : kernel.outputs)
    if (FoldAttr fold = output.access.getFold())
      combiners.append(runs, fold.getBy());
  Vals identities = llvm::map_to_vector(combiners, [&](Combiner combiner) {
    return splat(e.constant(getIdentity(combiner, e.getF32Type())), layout.run);
  });

  Val m = kernel.size(Axis::M), parts = ceilDiv(m, tile.m),
      part = gpu.cluster % parts, first = part * tile.m;
  Coord origin = kernel.locate(gpu.cluster / parts, part, column);
  gpu.awaitPredecessor();
  Vals totals = e.loop(
      first, min(first + tile.m, m), workers.m, identities,
      [&](Val top, Vals partial) {
        // Threads past the last row repeat it, so that they reach every
        // barrier.
        Val wanted = top + gpu.thread / workers.n;
        Coord at = origin;
        along(at, Axis::M) = min(wanted, m - 1);
        for (auto [total, run, combiner, identity] :
             llvm::zip(partial, takeRow(at, wanted < m), combiners, identities))
          total = combine(combiner, total, select(wanted < m, run, identity));
        return partial;
      });
  ArrayRef<Val> left = totals;
  for (const Operand &output : kernel.outputs)
    if (output.access.getFold())
      storeFold(kernel, layout, gpu, output,
                std::exchange(left, left.drop_front(runs)).take_front(runs),
                origin);
}
