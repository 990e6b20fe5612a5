//===- Structured.h - The kinds of linalg op that we import -----*- C++ -*-===//

#ifndef BMM_PASSES_IMPORT_STRUCTURED_H
#define BMM_PASSES_IMPORT_STRUCTURED_H

#include "passes/import/Operands.h"

namespace mlir::bmm::importing {

/// Rewrites the linalg ops under `root` into forms that can be imported.
void simplify(Operation *root);

bool isConstantScalar(Value value);

/// Whether the operands of `op` can be viewed, and its region is one that a
/// `bmm.pointwise` could have.
bool hasImportableParts(linalg::LinalgOp op);

/// The tensor of the values that `scalar`, in the region of `op`, takes over
/// `loops`, whose sizes are `sizes`. A dynamic size that no operand gives is 1.
Value tabulate(ImplicitLocOpBuilder &builder, linalg::LinalgOp op, Value scalar,
               ArrayRef<unsigned> loops, ArrayRef<int64_t> sizes);

bool isImportableElementwise(linalg::LinalgOp op);
/// The tensor that `op` computes as its result `index`.
Value importElementwise(ImplicitLocOpBuilder &builder, linalg::LinalgOp op,
                        unsigned index);

bool isImportableContraction(linalg::LinalgOp op);
Value importContraction(ImplicitLocOpBuilder &builder, linalg::LinalgOp op);

bool isImportableReduction(linalg::LinalgOp op);
Value importReduction(ImplicitLocOpBuilder &builder, linalg::LinalgOp op);

bool isImportableSoftmax(linalg::SoftmaxOp op);
Value importSoftmax(ImplicitLocOpBuilder &builder, linalg::SoftmaxOp op);

/// What replaces a slice, a concat or a pad of the tensor dialect; else null.
Value importWindow(ImplicitLocOpBuilder &builder, Operation *op);

} // namespace mlir::bmm::importing

#endif // BMM_PASSES_IMPORT_STRUCTURED_H
