//===- ScalarRegion.h - The scalar language of epilogues --------*- C++ -*-===//

#ifndef BMM_DIALECT_SCALARREGION_H
#define BMM_DIALECT_SCALARREGION_H

#include "dialect/Attributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Operation.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"
#include "llvm/ADT/SmallBitVector.h"

namespace mlir::bmm {

/// Whether tensors and scalar regions may hold `type`.
bool isScalarType(Type type);

/// Whether `type` is f16 or bf16.
inline bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

/// Whether `type` is an 8-bit float, on which there is no scalar arithmetic.
inline bool isFp8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}

inline bool isArithmeticFloat(Type type) {
  return isHalf(type) || type.isF32() || type.isF64();
}

/// The bytes that one element takes in memory; an i1 takes one.
inline int64_t getByteWidth(Type type) {
  return (type.getIntOrFloatBitWidth() + 7) / 8;
}

/// Whether a kernel can multiply `type` if it has a `product`, or else sum it.
inline bool isFactorType(Type type, bool product) {
  return isArithmeticFloat(type) ||
         (product ? type.isInteger(8)
                  : type.isInteger(32) || type.isInteger(64));
}

/// The type in which products of `factor`, or its elements, are summed.
Type getSumType(Type factor);

/// What a region takes for a tensor of `element` with so many `indexed`
/// dimensions.
Type getArgumentType(Type element, int64_t indexed);

/// The inverse: the dimensions that a region's `argument` leaves to be indexed.
inline unsigned countIndexed(Value argument) {
  auto table = dyn_cast<RankedTensorType>(argument.getType());
  return table ? table.getRank() : 0;
}

/// The reduction of no values of `type`.
TypedAttr getIdentity(Combiner combiner, Type type);

/// Whether a scalar region may hold `op`.
bool isScalarOp(Operation *op);

/// Whether `op` is a truncation that the compiler is free to skip.
bool isOptionalRounding(Operation *op);

/// `value`, or what the `Cast` that defines it takes.
template <typename Cast>
Value skipCast(Value value) {
  auto cast = value.getDefiningOp<Cast>();
  return cast ? cast.getIn() : value;
}

/// `value` before all its conversions between float types.
Value skipFloatCasts(Value value);

/// `value` after the conversions that `skipFloatCasts` skips of `like`.
Value repeatCasts(OpBuilder &builder, Value value, Value like);

/// The number that `value` is, if it is a float constant.
std::optional<double> getFloatConstant(Value value);

/// A value, and a positive number, whose product is `value` but for roundings
/// that are optional.
std::pair<Value, double> peelScale(Value value);

/// `value`, of 16 or 32 bits, as an f32.
Value widen(OpBuilder &builder, Value value);

/// Copies the ops of their block that `wanted` need, but for those that are
/// `known`, and returns the copies of `wanted`.
SmallVector<Value> cloneScalars(OpBuilder &builder, ValueRange wanted,
                                IRMapping &known);

/// The arguments of its block that `value` is computed from.
llvm::SmallBitVector getSourceArguments(Value value);

/// Whether `values` are the same all along a loop, given which of the arguments
/// of their block follow it.
bool areUniform(ValueRange values, function_ref<bool(unsigned)> follows);

/// The values that an `integer` of a scalar region can have.
ConstantIntRanges getRange(Value integer);

/// The most elements of a table that a prologue decodes by.
constexpr int64_t kMaxCodes = 256;

/// How many of the first elements of `table`, an argument of a region, its
/// lookups can reach, if that is at most `kMaxCodes`.
std::optional<int64_t> countReached(Value table);

/// Erases the ops of `body` whose results are not used.
void eraseUnusedOps(Block &body);

/// Checks that `region` maps `arguments` to `results` with scalar ops.
LogicalResult verifyScalarRegion(Region &region, TypeRange arguments,
                                 TypeRange results);

} // namespace mlir::bmm

#endif // BMM_DIALECT_SCALARREGION_H
