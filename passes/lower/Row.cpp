//===- Row.cpp - Reductions of a row, and the work around them ------------===//

#include "passes/lower/Row.h"

#include "passes/lower/Evaluator.h"
#include "passes/lower/Memory.h"
#include "passes/lower/SkewedRow.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

/// From one of a thread's runs to the next.
static int64_t getPitch(const Kernel &kernel, const RowShare &share) {
  return kernel.schedule.tile.n * kernel.schedule.cluster.n / share.runs;
}

namespace {
/// The region, on a thread's runs of one step.
class Step {
public:
  using Totals = SmallVector<std::pair<AcrossOp, Val>>;

  Step(Kernel &kernel, const RowShare &share, Val offset, int64_t count,
       const Totals &totals)
      : kernel(kernel), skewed(kernel.traits.skew > 1) {
    SmallVector<Coord, 0> places;
    for (int64_t run = 0; run < count; ++run)
      places.push_back(
          share.origin.moved(Axis::N, offset + run * getPitch(kernel, share)));
    SmallVector<Vals> inputs(count);
    for (const Operand &input : kernel.inputs) {
      Vals loaded =
          skewed && input.follows(Axis::N)
              ? loadSkewedRuns(kernel, input, places)
              : llvm::map_to_vector(places, [&](const Coord &at) {
                  return loadRun(kernel, input, at, Axis::N, share.width);
                });
      for (auto [own, run] : llvm::zip(inputs, loaded))
        own.push_back(run);
    }
    for (auto [at, own] : llvm::zip(places, inputs))
      runs.emplace_back(
          at, Evaluator(kernel, *kernel.op.getBody(), own, share.width));
    for (auto [op, total] : totals)
      set(op, total);
  }

  void set(AcrossOp op, Val total) {
    for (auto &[at, evaluator] : runs)
      evaluator.set(op, total);
  }

  /// A run of what `op` reduces, with all of this step's combined into it.
  Val reduce(AcrossOp op) {
    Val total;
    for (auto &[at, evaluator] : runs) {
      Val run = evaluator.get(op.getValue());
      run =
          skewed
              ? splat(reduceSkewedRun(kernel, at, run, op.getCombiner()), 1)
              : kernel.maskOutside(at, Axis::N, Axis::N, run, op.getCombiner());
      total = total ? combine(op.getCombiner(), total, run) : run;
    }
    return total;
  }

  /// Works out the runs' places anew from the first one's `column`.
  void moveTo(Val column, int64_t pitch) {
    for (auto [index, run] : llvm::enumerate(runs))
      along(run.first, Axis::N) = column + index * pitch;
  }

  /// Stores the outputs that follow the row.
  void store() {
    for (auto &[at, evaluator] : runs)
      for (auto [index, output] : llvm::enumerate(kernel.outputs))
        if (output.follows(Axis::N) && skewed)
          storeSkewedRun(kernel, output, at, evaluator.getYielded(index));
        else if (output.follows(Axis::N))
          storeRun(kernel, output, at, Axis::N, evaluator.getYielded(index));
  }

  /// Stores the others, in the thread that has the row's start.
  void storeTotals() {
    auto &[at, evaluator] = runs.front();
    for (auto [index, output] : llvm::enumerate(kernel.outputs))
      if (!output.follows(Axis::N)) {
        Val value = slice(evaluator.getYielded(index), 0, 1);
        kernel.e.when(along(at, Axis::N) < 1,
                      [&] { storeRun(kernel, output, at, Axis::N, value); });
      }
  }

private:
  Kernel &kernel;
  bool skewed;
  SmallVector<std::pair<Coord, Evaluator>, 0> runs;
};
} // namespace

void bmm::emitRow(Kernel &kernel, const RowShare &share) {
  Emitter &e = kernel.e;
  // The first step stays in registers, and so leaves few for later ones.
  int64_t few = std::min<int64_t>(share.runs, 2),
          pitch = getPitch(kernel, share);
  int64_t kept = share.runs * pitch, length = few * pitch;
  // In a kernel of one step, the loops below are empty and fold away.
  Val end = kernel.op.getOneStep()
                ? kernel.index(kept)
                : kernel.size(Axis::N) + (kernel.traits.skew - 1);
  Step::Totals totals;
  Step first(kernel, share, kernel.index(0), share.runs, totals);
  for (AcrossOp op : kernel.op.getBody()->getOps<AcrossOp>()) {
    Val run = e.loop(
        kept, end, length, first.reduce(op),
        [&](Val offset, const Vals &total) -> Vals {
          return {combine(op.getCombiner(), total[0],
                          Step(kernel, share, offset, few, totals).reduce(op))};
        })[0];
    totals.emplace_back(
        op, share.combineThreads(op.getCombiner(),
                                 combineElements(op.getCombiner(), run)));
    first.set(op, totals.back().second);
  }
  // ptxas would rather spill each run's place than compute it twice.
  if (kernel.schedule.cluster.n > 1 && kernel.traits.skew == 1 &&
      share.runs > 4)
    first.moveTo(disguise(along(share.origin, Axis::N)), pitch);
  e.when(share.stores, [&] {
    first.store();
    first.storeTotals();
    e.loop(kept, end, length, [&](Val offset) {
      Step(kernel, share, offset, few, totals).store();
    });
  });
}
