//===- Extent.h - Sizes and strides that may be symbolic --------*- C++ -*-===//

#ifndef BMM_PASSES_ANALYSIS_EXTENT_H
#define BMM_PASSES_ANALYSIS_EXTENT_H

#include "mlir/IR/AffineExpr.h"
#include "mlir/Support/LLVM.h"

namespace mlir::bmm {

/// Sizes or strides: constants, or expressions in symbols that are positive.
using Extents = SmallVector<AffineExpr>;

inline std::optional<int64_t> getConstant(AffineExpr extent) {
  if (auto constant = dyn_cast<AffineConstantExpr>(extent))
    return constant.getValue();
  return std::nullopt;
}

/// The product of `extents`. Products of the same factors are equal, in
/// whichever order they were multiplied.
AffineExpr getVolume(ArrayRef<AffineExpr> extents, MLIRContext *context);

inline AffineExpr multiply(AffineExpr lhs, AffineExpr rhs) {
  return getVolume({lhs, rhs}, lhs.getContext());
}

/// The quotient, if the factors of `divisor` are among those of `dividend`.
/// Else null.
AffineExpr divideExactly(AffineExpr dividend, AffineExpr divisor);

/// The strides of a row-major tensor with no gaps.
Extents getDenseStrides(ArrayRef<AffineExpr> sizes);

/// The largest magnitude that `extent` can have, if each of its symbols stands
/// under a `mod`.
std::optional<int64_t> getBound(AffineExpr extent);

/// The value to plan with: the bound, if there is one.
int64_t getNominal(AffineExpr extent);

/// What a type says of a tensor with `sizes`.
SmallVector<int64_t> getShape(ArrayRef<AffineExpr> sizes);

} // namespace mlir::bmm

#endif // BMM_PASSES_ANALYSIS_EXTENT_H
