//===- Step.h - A row's region, on the runs of one step ---------*- C++ -*-===//
//
// A row is walked in passes, and once more to store. Each pass takes every
// bmm.across that needs only the totals of earlier ones.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_ROW_STEP_H
#define BMM_PASSES_FAMILIES_ROW_STEP_H

#include "passes/families/row/Row.h"
#include "passes/lower/Evaluator.h"

namespace mlir::bmm::row {

using RowPass = SmallVector<AcrossOp>;
using Totals = SmallVector<std::pair<AcrossOp, Val>>;

SmallVector<RowPass> getPasses(Block &body);
SmallVector<Combiner> getCombiners(const RowPass &pass);

/// From one of a thread's runs to the next.
int64_t getPitch(const Kernel &kernel, const RowShare &share);

class Step {
public:
  /// `known` elements from `offset` on lie inside the row.
  Step(Kernel &kernel, const RowShare &share, Val offset, int64_t count,
       const Totals &totals, int64_t known = 0);

  void set(AcrossOp op, Val total);
  Evaluator &getEvaluator(size_t run) { return evaluators[run]; }

  /// All of this step's part of what `op` reduces, combined into one run. A GPU
  /// thread has no use for several lanes, and so gets a scalar.
  Val reduce(AcrossOp op);
  /// `partial`, with this step's part of each reduction.
  Vals reduce(const RowPass &pass, Vals partial);

  /// On a GPU, where adjacent lanes have adjacent runs.
  void reduceRuns(WithinOp op);
  /// The runs of each folded output in turn.
  Vals getFolded();

  /// Works out the runs' places anew from the first one's `column`.
  void moveTo(Val column, int64_t pitch);

  /// Stores the outputs that follow the row, but for folds.
  void store();
  /// Stores the others, if `wanted`.
  void storeTotals(Val wanted);

private:
  /// Calls `body` for each run, within bounds where that is known.
  void forEachRun(function_ref<void(size_t, const Coord &)> body);
  Vals load(const Operand &input);

  Kernel &kernel;
  Axis lanes;
  int64_t width;
  bool skewed;
  size_t wholeRuns;
  SmallVector<Coord, 0> places;
  SmallVector<Evaluator, 0> evaluators;
};

} // namespace mlir::bmm::row

#endif // BMM_PASSES_FAMILIES_ROW_STEP_H
