//===- Choices.h - A few updates of a constant, as a formula ----*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_CHOICES_H
#define BMM_PASSES_FUSE_CHOICES_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// Where a scatter makes a few updates of a constant, as the gradient of a
/// `gather` or a `topk` does, each element compares its place with the indices.
/// That fuses with its readers, and nothing is filled first.
void chooseAmongUpdates(Block &block, ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_CHOICES_H
