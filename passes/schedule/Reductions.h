//===- Reductions.h - Reductions that join a neighbour ----------*- C++ -*-===//
//
// Fusion gives an op one kind of reduction. A GPU's kernels have room for two
// more, on values that are in registers anyway:
//
//     a sum down the rows    in a row op or a braid     a bias's gradient
//     rows that are short    in a row op or a product   a scale for each block
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_SCHEDULE_REDUCTIONS_H
#define BMM_PASSES_SCHEDULE_REDUCTIONS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/analysis/Target.h"

namespace mlir::bmm {

/// Merges such ops where the model rates that faster.
LogicalResult joinReductions(func::FuncOp function, const Target &target);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_REDUCTIONS_H
