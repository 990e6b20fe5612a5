//===- Operands.h - From indexing maps to views -----------------*- C++ -*-===//

#ifndef BMM_PASSES_IMPORT_OPERANDS_H
#define BMM_PASSES_IMPORT_OPERANDS_H

#include "dialect/Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::bmm::importing {

bool isImportable(Type type);

/// Whether `map` indexes each dimension of `operand` by a loop of its own, or a
/// dimension of size 1 by 0.
bool isImportable(Value operand, AffineMap map);

SmallVector<unsigned> getLoops(AffineMap map);

/// `loops` without the leading ones that `map` does not follow, which
/// broadcasting supplies; but at least `keep` of them.
ArrayRef<unsigned> dropImplied(ArrayRef<unsigned> loops, AffineMap map,
                               size_t keep = 0);

/// A view of `tensor` with a dimension for each of `loops`, in that order. It
/// has size 1 where `map` does not follow the loop.
Value alignTo(ImplicitLocOpBuilder &builder, Value tensor, AffineMap map,
              ArrayRef<unsigned> loops);

/// `tensor` with the type of `like`, which has as many elements.
Value reshapeLike(ImplicitLocOpBuilder &builder, Value tensor, Value like);

/// Views `tensor` in the shape of `like`, taking its dimensions to `dims`.
Value broadcastLike(ImplicitLocOpBuilder &builder, Value tensor,
                    ArrayRef<int64_t> dims, Value like);

OpFoldResult multiply(ImplicitLocOpBuilder &builder,
                      ArrayRef<OpFoldResult> sizes);

} // namespace mlir::bmm::importing

#endif // BMM_PASSES_IMPORT_OPERANDS_H
