//===- Step.cpp - A row's region, on the runs of one step -----------------===//

#include "passes/families/row/Step.h"

#include "passes/families/row/SkewedRow.h"
#include "passes/lower/Memory.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;
using row::Step;

int64_t row::getPitch(const Kernel &kernel, const RowShare &share) {
  return kernel.schedule.tile.n * kernel.schedule.cluster.n / share.runs;
}

SmallVector<row::RowPass> row::getPasses(Block &body) {
  SmallVector<RowPass> passes;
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

SmallVector<Combiner> row::getCombiners(const RowPass &pass) {
  return llvm::map_to_vector(pass,
                             [](AcrossOp op) { return op.getCombiner(); });
}

Step::Step(Kernel &kernel, const RowShare &share, Val offset, int64_t count,
           const Totals &totals, int64_t known)
    : kernel(kernel), lanes(share.lanes), width(share.width),
      skewed(kernel.traits.skew > 1),
      wholeRuns(known / getPitch(kernel, share)) {
  for (int64_t run = 0; run < count; ++run)
    places.push_back(
        share.origin.moved(Axis::N, offset + run * getPitch(kernel, share)));
  SmallVector<Vals> inputs(count);
  for (const Operand &input : kernel.inputs)
    for (auto [own, run] : llvm::zip(inputs, load(input)))
      own.push_back(run);
  for (auto [at, own] : llvm::zip(places, inputs))
    evaluators.emplace_back(Site{&kernel, at, lanes}, own, share.width);
  for (auto [op, total] : totals)
    set(op, total);
}

void Step::set(AcrossOp op, Val total) {
  for (Evaluator &evaluator : evaluators)
    evaluator.set(op, lanes == Axis::N ? splat(total, width) : total);
}

Val Step::reduce(AcrossOp op) {
  Val total;
  forEachRun([&](size_t index, const Coord &at) {
    Val run = evaluators[index].get(op.getValue());
    run = skewed
              ? splat(reduceSkewedRun(kernel, at, run, op.getCombiner()), 1)
              : kernel.maskOutside(at, Axis::N, lanes, run, op.getCombiner());
    total = total ? combine(op.getCombiner(), total, run) : run;
  });
  return kernel.target.isGpu() ? combineElements(op.getCombiner(), total)
                               : total;
}

Vals Step::reduce(const RowPass &pass, Vals partial) {
  for (auto [op, run] : llvm::zip(pass, partial))
    run = combine(AcrossOp(op).getCombiner(), run, reduce(op));
  return partial;
}

void Step::reduceRuns(WithinOp op) {
  for (Evaluator &evaluator : evaluators) {
    Val own = combineElements(op.getCombiner(), evaluator.get(op.getValue()));
    evaluator.set(op, splat(combineLanes(op.getCombiner(), own,
                                         int64_t(op.getLength()) / width - 1),
                            width));
  }
}

Vals Step::getFolded() {
  Vals runs;
  for (auto [index, output] : llvm::enumerate(kernel.outputs))
    if (output.access.getFold())
      for (Evaluator &evaluator : evaluators)
        runs.push_back(evaluator.getYielded(index));
  return runs;
}

void Step::moveTo(Val column, int64_t pitch) {
  for (auto [index, at] : llvm::enumerate(places))
    along(at, Axis::N) = column + index * pitch;
}

void Step::store() {
  forEachRun([&](size_t run, const Coord &at) {
    Evaluator &evaluator = evaluators[run];
    for (auto [index, output] : llvm::enumerate(kernel.outputs)) {
      if (!output.follows(Axis::N) || output.access.getFold())
        continue;
      Val value = evaluator.getYielded(index);
      if (skewed)
        storeSkewedRun(kernel, output, at, value);
      else if (!output.access.getRemap())
        storeRun(kernel, output, at, lanes, value);
      else
        kernel.e.when(equal(along(at, Axis::N) % kernel.traits.within, 0), [&] {
          storeRun(kernel, output, at, lanes, slice(value, 0, 1));
        });
    }
  });
}

void Step::storeTotals(Val wanted) {
  const Coord &at = places.front();
  for (auto [index, output] : llvm::enumerate(kernel.outputs))
    if (!output.follows(Axis::N)) {
      Val value = slice(evaluators.front().getYielded(index), 0,
                        lanes == Axis::N ? 1 : width);
      kernel.e.when(wanted,
                    [&] { storeRun(kernel, output, at, lanes, value); });
    }
}

void Step::forEachRun(function_ref<void(size_t, const Coord &)> body) {
  // A skewed row's first run may start before it.
  for (size_t run = 0; run < places.size(); ++run)
    if (run < wholeRuns && (run > 0 || !skewed))
      kernel.withinBounds(Axis::N, [&] { body(run, places[run]); });
    else
      body(run, places[run]);
}

Vals Step::load(const Operand &input) {
  if (skewed && input.follows(Axis::N))
    return loadSkewedRuns(kernel, input, places);
  Vals runs;
  forEachRun([&](size_t, const Coord &at) {
    runs.push_back(loadRun(kernel, input, at, lanes, width));
  });
  return runs;
}
