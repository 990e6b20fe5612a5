//===- Tensor.h - The interpreter's values ----------------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_TENSOR_H
#define BMM_LIB_REFERENCE_TENSOR_H

#include "mlir/IR/BuiltinTypes.h"

namespace bmmjit::reference {

/// A float is held as the double that equals it, an integer sign-extended.
union Scalar {
  double real;
  int64_t integer;
};

/// Dense and row-major.
struct Tensor {
  mlir::Type element;
  llvm::SmallVector<int64_t> shape;
  std::vector<Scalar> data;

  /// Full of zeros.
  Tensor(mlir::Type element, llvm::ArrayRef<int64_t> shape);

  /// From and to the bytes that a kernel sees.
  static Tensor unpack(mlir::Type element, llvm::ArrayRef<int64_t> shape,
                       llvm::StringRef bytes);
  std::string pack() const;

  bool isFloat() const { return llvm::isa<mlir::FloatType>(element); }
};

/// How a type's values lie in memory.
struct Format {
  explicit Format(mlir::Type element);

  Scalar read(const char *bytes) const;
  void write(Scalar scalar, char *bytes) const;

  mlir::Type element;
  int64_t width;
  /// Null for an integer.
  const llvm::fltSemantics *semantics;
};

/// `sums` plus [batch..., M, K] times [batch..., K, N], rounded to its type.
Tensor multiplyAdd(const Tensor &lhs, const Tensor &rhs, Tensor sums);

/// The same values in a type that holds them all. Integers are signed.
Tensor widen(Tensor tensor, mlir::Type element);

/// Rounds a float, and wraps an integer.
Scalar fitTo(mlir::Type type, Scalar scalar);

/// The nearest value of the float `type`; ties go to even.
double roundTo(mlir::Type type, double value);

/// The low bits of `value` that the integer `type` has, sign-extended.
int64_t wrapTo(mlir::Type type, uint64_t value);

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_TENSOR_H
