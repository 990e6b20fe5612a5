//===- Operands.h - From indexing maps to views -----------------*- C++ -*-===//

#ifndef BMM_PASSES_IMPORT_OPERANDS_H
#define BMM_PASSES_IMPORT_OPERANDS_H

#include "dialect/Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::bmm::importing {

bool isImportable(Type type);

/// Whether `map` indexes each dimension of `operand` by a loop of its own, or
/// by a constant. That of a result must be its only index.
bool isImportable(OpOperand &operand, AffineMap map);

/// The loops that `map` follows, in its order.
SmallVector<unsigned> getLoops(AffineMap map);

/// The size of `loop`, as the first operand that follows it has it.
OpFoldResult getLoopSize(ImplicitLocOpBuilder &builder, linalg::LinalgOp op,
                         unsigned loop);

/// `loops` without the leading ones that `map` does not follow, which
/// broadcasting supplies.
ArrayRef<unsigned> dropImplied(ArrayRef<unsigned> loops, AffineMap map);

/// A view of `tensor` with a dimension for each symbol of `map`, and then for
/// each of `loops`. It has size 1 where `map` does not follow the loop.
Value alignTo(ImplicitLocOpBuilder &builder, Value tensor, AffineMap map,
              ArrayRef<unsigned> loops);

/// A slice of `tensor`, which is whole along a dimension whose size is null.
Value cut(ImplicitLocOpBuilder &builder, Value tensor,
          ArrayRef<int64_t> offsets, ArrayRef<OpFoldResult> sizes);

/// `tensor` with `count` dimensions, from `first` on, merged into one.
Value mergeDims(ImplicitLocOpBuilder &builder, Value tensor, size_t first,
                size_t count);

/// The shape that `tensors`, which have one rank, broadcast to.
SmallVector<int64_t> getBroadcastShape(ValueRange tensors);

/// `tensor` with the type of `like`, which has as many elements.
Value reshapeLike(ImplicitLocOpBuilder &builder, Value tensor, Value like);

/// Views `tensor` in the shape of `like`, taking its dimensions to `dims`.
Value broadcastLike(ImplicitLocOpBuilder &builder, Value tensor,
                    ArrayRef<int64_t> dims, Value like);

OpFoldResult multiply(ImplicitLocOpBuilder &builder,
                      ArrayRef<OpFoldResult> sizes);

} // namespace mlir::bmm::importing

#endif // BMM_PASSES_IMPORT_OPERANDS_H
