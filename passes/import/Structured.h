//===- Structured.h - The kinds of linalg op that we import -----*- C++ -*-===//

#ifndef BMM_PASSES_IMPORT_STRUCTURED_H
#define BMM_PASSES_IMPORT_STRUCTURED_H

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "passes/import/Tabulate.h"

namespace mlir::bmm::importing {

/// Rewrites the ops under `root` into forms that can be imported.
void simplify(Operation *root);

/// Rewrites the arithmetic on sizes into that on `index` which we analyse.
void simplifySizes(Operation *root);
/// `size` as an `index`, if it is one, a constant or a cast of one; else null.
Value getAsIndex(ImplicitLocOpBuilder &builder, Value size);

/// The pointwise op that replaces a splat; else null. A resource becomes dense.
Value importConstant(ImplicitLocOpBuilder &builder, arith::ConstantOp op);

bool isImportableElementwise(linalg::LinalgOp op);
/// The tensor that `op` computes as its result `index`.
Value importElementwise(ImplicitLocOpBuilder &builder, linalg::LinalgOp op,
                        unsigned index);

/// An op of importable parts whose region is `out = combine(out, term)`.
struct Reduction {
  Combiner combiner;
  Operation *combine;
  Value term;
};
std::optional<Reduction> matchReduction(linalg::LinalgOp op);

/// Combines `init` with what `compute` builds for an element type, and rounds
/// once.
Value accumulate(ImplicitLocOpBuilder &builder, Value init, Combiner combiner,
                 function_ref<Value(Type)> compute);
/// Reduces the last dimension of `terms`, in i64.
Value reduceIntegers(ImplicitLocOpBuilder &builder, Value terms,
                     Combiner combiner, bool isUnsigned);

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
