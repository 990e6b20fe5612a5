//===- Row.cpp - Reductions of a row, and the work around them ------------===//

#include "passes/families/row/Row.h"

#include "passes/families/row/SkewedRow.h"
#include "passes/lower/Evaluator.h"
#include "passes/lower/Memory.h"
#include "passes/lower/Summation.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

/// From one of a thread's runs to the next.
static int64_t getPitch(const Kernel &kernel, const RowShare &share) {
  return kernel.schedule.tile.n * kernel.schedule.cluster.n / share.runs;
}

/// The reductions of each pass over the row.
static SmallVector<SmallVector<AcrossOp>> getPasses(Block &body) {
  SmallVector<SmallVector<AcrossOp>> passes;
  DenseMap<Operation *, size_t> passesNeeded;
  for (Operation &op : body) {
    size_t needed = 0;
    for (Value operand : op.getOperands())
      needed = std::max(needed, passesNeeded.lookup(operand.getDefiningOp()));
    if (auto across = dyn_cast<AcrossOp>(op)) {
      if (needed == passes.size())
        passes.emplace_back();
      passes[needed++].push_back(across);
    }
    passesNeeded[&op] = needed;
  }
  return passes;
}

namespace {
/// The region, on a thread's runs of one step.
class Step {
public:
  using Totals = SmallVector<std::pair<AcrossOp, Val>>;

  /// `known` elements from `offset` on lie inside the row.
  Step(Kernel &kernel, const RowShare &share, Val offset, int64_t count,
       const Totals &totals, int64_t known = 0)
      : kernel(kernel), width(share.width), skewed(kernel.traits.skew > 1),
        wholeRuns(known / getPitch(kernel, share)) {
    for (int64_t run = 0; run < count; ++run)
      places.push_back(
          share.origin.moved(Axis::N, offset + run * getPitch(kernel, share)));
    SmallVector<Vals> inputs(count);
    for (const Operand &input : kernel.inputs)
      for (auto [own, run] : llvm::zip(inputs, load(input, share.width)))
        own.push_back(run);
    for (auto [at, own] : llvm::zip(places, inputs))
      evaluators.emplace_back(Site{&kernel, at, Axis::N}, own, share.width);
    for (auto [op, total] : totals)
      set(op, total);
  }

  void set(AcrossOp op, Val total) {
    for (Evaluator &evaluator : evaluators)
      evaluator.set(op, splat(total, width));
  }

  /// All of this step's part of what `op` reduces, combined into one run. A GPU
  /// thread has no use for several lanes, and so gets a scalar.
  Val reduce(AcrossOp op) {
    Val total;
    forEachRun([&](size_t index, const Coord &at) {
      Val run = evaluators[index].get(op.getValue());
      run =
          skewed
              ? splat(reduceSkewedRun(kernel, at, run, op.getCombiner()), 1)
              : kernel.maskOutside(at, Axis::N, Axis::N, run, op.getCombiner());
      total = total ? combine(op.getCombiner(), total, run) : run;
    });
    return kernel.target.isGpu() ? combineElements(op.getCombiner(), total)
                                 : total;
  }

  /// Works out the runs' places anew from the first one's `column`.
  void moveTo(Val column, int64_t pitch) {
    for (auto [index, at] : llvm::enumerate(places))
      along(at, Axis::N) = column + index * pitch;
  }

  /// Stores the outputs that follow the row.
  void store() {
    forEachRun([&](size_t run, const Coord &at) {
      Evaluator &evaluator = evaluators[run];
      for (auto [index, output] : llvm::enumerate(kernel.outputs))
        if (output.follows(Axis::N) && skewed)
          storeSkewedRun(kernel, output, at, evaluator.getYielded(index));
        else if (output.follows(Axis::N))
          storeRun(kernel, output, at, Axis::N, evaluator.getYielded(index));
    });
  }

  /// Stores the others, in the thread that has the row's start.
  void storeTotals() {
    const Coord &at = places.front();
    for (auto [index, output] : llvm::enumerate(kernel.outputs))
      if (!output.follows(Axis::N)) {
        Val value = slice(evaluators.front().getYielded(index), 0, 1);
        kernel.e.when(along(at, Axis::N) < 1,
                      [&] { storeRun(kernel, output, at, Axis::N, value); });
      }
  }

private:
  /// Calls `body` for each run, within bounds where that is known.
  void forEachRun(function_ref<void(size_t, const Coord &)> body) {
    // A skewed row's first run may start before it.
    for (size_t run = 0; run < places.size(); ++run)
      if (run < wholeRuns && (run > 0 || !skewed))
        kernel.withinBounds(Axis::N, [&] { body(run, places[run]); });
      else
        body(run, places[run]);
  }

  Vals load(const Operand &input, int64_t width) {
    if (skewed && input.follows(Axis::N))
      return loadSkewedRuns(kernel, input, places);
    Vals runs;
    forEachRun([&](size_t, const Coord &at) {
      runs.push_back(loadRun(kernel, input, at, Axis::N, width));
    });
    return runs;
  }

  Kernel &kernel;
  int64_t width;
  bool skewed;
  size_t wholeRuns;
  SmallVector<Coord, 0> places;
  SmallVector<Evaluator, 0> evaluators;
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
  Step first(kernel, share, kernel.index(0), share.runs, totals,
             kernel.traits.shortestRow);
  // A GPU's step is a block of terms as it is.
  BlockedLoop later{kernel.index(kept), end, length,
                    kernel.target.isGpu() ? 1 : kTermsPerBlock};
  for (ArrayRef<AcrossOp> pass : getPasses(*kernel.op.getBody())) {
    auto combiners =
        llvm::map_to_vector(pass, [](AcrossOp op) { return op.getCombiner(); });
    Vals own = llvm::map_to_vector(
        pass, [&](AcrossOp op) { return first.reduce(op); });
    own = reduceInBlocks(later, combiners, own, [&](Val offset, Vals partial) {
      Step step(kernel, share, offset, few, totals);
      for (auto [op, combiner, run] : llvm::zip(pass, combiners, partial))
        run = combine(combiner, run, step.reduce(op));
      return partial;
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
  e.when(share.stores, [&] {
    first.store();
    first.storeTotals();
    e.loop(kept, end, length, [&](Val offset) {
      Step(kernel, share, offset, few, totals).store();
    });
  });
}
