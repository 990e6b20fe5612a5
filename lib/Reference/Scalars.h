//===- Scalars.h - What the ops of a scalar region mean ---------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_SCALARS_H
#define BMM_LIB_REFERENCE_SCALARS_H

#include "dialect/Ops.h"
#include "lib/Reference/Tensor.h"

namespace bmmjit::reference {

Scalar toScalar(mlir::Attribute number);

/// Takes three operands, and ignores those that the op lacks. The result is yet
/// to be fitted to its type.
using ScalarFunction = std::function<Scalar(Scalar, Scalar, Scalar)>;
ScalarFunction getScalarFunction(mlir::Operation *op);

/// `source` with each element combined with all others along `dim`. A `dim` of
/// size 0 gets size 1.
Tensor combineAlong(const Tensor &source, size_t dim,
                    mlir::bmm::Combiner combiner);

/// Sets to the identity of `combiner` each element of `values` that is not in
/// the part that its index along `loop` names. Dimensions are the loops of
/// `op`.
void keepParts(Tensor &values, mlir::bmm::FusedOp op, unsigned loop,
               mlir::bmm::Combiner combiner);

/// Applies a scalar region to tensors of one shape, whose dimensions are the
/// loops that a `bmm.across` names. A table is as Tables.h says. There are no
/// results after an index that is out of range.
std::vector<Tensor> interpretScalars(mlir::Block &body,
                                     std::vector<Tensor> arguments,
                                     llvm::ArrayRef<int64_t> shape);

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_SCALARS_H
