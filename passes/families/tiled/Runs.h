//===- Runs.h - An epilogue that reduces runs of columns --------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_RUNS_H
#define BMM_PASSES_FAMILIES_TILED_RUNS_H

#include "passes/families/tiled/TileKernel.h"

namespace mlir::bmm {

/// The outputs of a region with a `bmm.within`, from `fragments` of one run for
/// the values that are `given`. An output with an element for each run has one
/// column.
Vals reduceRuns(TileKernel &kernel, ArrayRef<Value> given,
                ArrayRef<Val> fragments);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_RUNS_H
