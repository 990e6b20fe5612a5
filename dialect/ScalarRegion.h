//===- ScalarRegion.h - The scalar language of epilogues --------*- C++ -*-===//

#ifndef BMM_DIALECT_SCALARREGION_H
#define BMM_DIALECT_SCALARREGION_H

#include "dialect/Attributes.h"
#include "mlir/IR/Operation.h"

namespace mlir::bmm {

/// Whether tensors and scalar regions may hold `type`.
bool isScalarType(Type type);

/// Whether `type` is f16 or bf16.
inline bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

/// The bytes that one element takes in memory; an i1 takes one.
inline int64_t getByteWidth(Type type) {
  return (type.getIntOrFloatBitWidth() + 7) / 8;
}

/// The type in which products of `factor` are summed.
Type getSumType(Type factor);

/// The reduction of no values of the float `type`.
TypedAttr getIdentity(Combiner combiner, Type type);

/// Whether a scalar region may hold `op`.
bool isScalarOp(Operation *op);

/// Whether `op` is a truncation that the compiler is free to skip.
bool isOptionalRounding(Operation *op);

/// Checks that the region of `op` maps `arguments` to `results` with scalar
/// ops.
LogicalResult verifyScalarRegion(Operation *op, TypeRange arguments,
                                 TypeRange results);

} // namespace mlir::bmm

#endif // BMM_DIALECT_SCALARREGION_H
