//===- Unpacking.h - Factors that are decoded as they are loaded ----------===//

#ifndef BMM_PASSES_FUSE_UNPACKING_H
#define BMM_PASSES_FUSE_UNPACKING_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// How a factor is computed from integers or 8-bit floats, which take much less
/// memory than it would.
enum class Coding {
  None,
  /// Element by element, as any prologue is.
  Plain,
  /// Through digits of the product's loops, or a table.
  Packed,
};
Coding findCoding(OpOperand &factor, ShapeAnalysis &shapes);

/// Makes such factors of each fused product the work of its prologue.
void unpackInPrologues(Block &block, ShapeAnalysis &shapes);

/// The ops that turn 8-bit floats into the factors of a product that has two
/// such. They belong to that product, and not to what makes those floats.
DenseSet<Operation *> findFp8Decoders(Block &block);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_UNPACKING_H
