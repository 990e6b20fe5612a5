//===- Indexing.h - Rewrites that let indexing fuse -------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_INDEXING_H
#define BMM_PASSES_FUSE_INDEXING_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Computes only the slices that are used of a pointwise op or a product, if
/// there is one, or if there are two that pointwise ops join again. A gate on
/// the halves of one product so becomes the epilogue of two siblings.
void hoistSlices(Block &block, ShapeAnalysis &shapes);

/// Whether `op` has a few parts of one size, of which some are constant. It
/// then becomes a choice whatever reads it, or those would take kernels of
/// their own.
bool selectsConstant(ConcatOp op, ShapeAnalysis &shapes);

/// Writes a concat that only pointwise ops read as a pointwise choice among its
/// parts, unless kernels can write all of those in place.
void chooseAmongParts(Block &block, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_INDEXING_H
