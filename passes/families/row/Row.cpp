//===- Row.cpp - A row that a GPU's threads share -------------------------===//

#include "passes/families/row/Row.h"

#include "passes/families/row/Layout.h"
#include "passes/families/row/Step.h"
#include "passes/lower/Summation.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::row;

static Vals emitPasses(Kernel &kernel, const RowShare &share, int64_t few) {
  Emitter &e = kernel.e;
  int64_t pitch = getPitch(kernel, share);
  int64_t kept = share.runs * pitch, length = few * pitch;
  // In a kernel of one step, the passes' loops are empty and fold away.
  Val end = kernel.op.getOneStep()
                ? kernel.index(kept)
                : kernel.size(Axis::N) + (kernel.traits.skew - 1);
  Totals totals;
  Step first(kernel, share, kernel.index(0), share.runs, totals,
             kernel.traits.shortestRow);
  // A step is a block of terms as it is.
  BlockedLoop later{kernel.index(kept), end, length, 1};
  for (const RowPass &pass : getPasses(*kernel.op.getBody())) {
    SmallVector<Combiner> combiners = getCombiners(pass);
    Vals own = llvm::map_to_vector(
        pass, [&](AcrossOp op) { return first.reduce(op); });
    own = reduceInBlocks(later, combiners, own, [&](Val offset, Vals partial) {
      return Step(kernel, share, offset, few, totals)
          .reduce(pass, std::move(partial));
    });
    for (auto [combiner, run] : llvm::zip(combiners, own))
      run = combineElements(combiner, run);
    for (auto [op, total] :
         llvm::zip(pass, share.combineThreads(combiners, own))) {
      totals.emplace_back(op, total);
      first.set(op, total);
    }
  }
  // ptxas would rather spill each run's place than compute it twice.
  if (kernel.schedule.cluster.n > 1 && kernel.traits.skew == 1 &&
      share.runs > 4)
    first.moveTo(disguise(along(share.origin, Axis::N)), pitch);
  for (WithinOp op : kernel.op.getBody()->getOps<WithinOp>())
    first.reduceRuns(op);
  Vals folded = first.getFolded();
  e.when(share.stores, [&] {
    first.store();
    first.storeTotals(along(share.origin, Axis::N) < 1);
    if (!kernel.op.getOneStep())
      e.loop(kept, end, length, [&](Val offset) {
        Step(kernel, share, offset, few, totals).store();
      });
  });
  return folded;
}

Vals bmm::emitRow(Kernel &kernel, const RowLayout &layout, const Coord &origin,
                  Val stores, CombineThreads combineThreads) {
  RowShare share{origin, layout.elements / layout.run, layout.run, stores,
                 combineThreads};
  Vals folded;
  kernel.withinBounds(
      Axis::M, [&] { folded = emitPasses(kernel, share, layout.laterRuns); });
  return folded;
}
