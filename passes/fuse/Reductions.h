//===- Reductions.h - Reducing in the order of memory -----------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_REDUCTIONS_H
#define BMM_PASSES_FUSE_REDUCTIONS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// The dimensions of its input that `reshape` merges into `dim`, if it does
/// nothing else.
SmallVector<int64_t> findMerged(ReshapeOp reshape, size_t dim,
                                ShapeAnalysis &shapes);

/// Where a row is the last few dimensions, of static sizes, this merges them in
/// the pointwise ops around its reductions too. Those can then be one row op.
void mergeRows(Block &block, ShapeAnalysis &shapes);

/// A kernel reduces one loop. Where a reshape merges several dimensions for a
/// reduction, this merges them in what its pointwise producers read instead. If
/// strides cannot, the longest run that they can merge is reduced first.
void followMemory(Block &block, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_REDUCTIONS_H
