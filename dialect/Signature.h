//===- Signature.h - The parameters of a kernel -----------------*- C++ -*-===//
//
// The one place that knows their order. A kernel's function is declared from
// this list, its launch is built from it, and the verifier holds the two
// together with it.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_DIALECT_SIGNATURE_H
#define BMM_DIALECT_SIGNATURE_H

#include "dialect/Ops.h"

namespace mlir::bmm {

enum class Role { Factor, Modifier, Input, Output };
constexpr Role kRoles[] = {Role::Factor, Role::Modifier, Role::Input,
                           Role::Output};

/// The accesses of `kernel` that have `role`.
ArrayAttr getAccesses(KernelOp kernel, Role role);

struct Parameter {
  enum Kind {
    TensorMap,
    // Pointers.
    Buffer,
    Flags,
    Scratch,
    // Numbers.
    Size,
    Stride,
    TermStride,
    Start,
    TableSize,
    TableStride,
    PartLength,
  } kind;

  /// The operand that it belongs to, if there is an `access`.
  AccessAttr access;
  Role role = Role::Factor;
  unsigned operand = 0;
  /// Of a buffer or a tensor map: 0 for the operand's own, and then one for
  /// each sibling.
  unsigned sibling = 0;
  /// Of a size or a stride; in a table, its indexed dimension.
  unsigned loop = 0;

  bool isNumber() const { return kind >= Size; }
  /// Whether a launch passes it as a result, and not as an operand.
  bool isWritten() const { return kind == Scratch || role == Role::Output; }
  /// As in `rhs`, `out0_map` or `lhs_stride_m`. No two have the same.
  std::string name;
};

/// A kernel takes its tensor maps, its pointers and its numbers, in that order.
struct Signature {
  explicit Signature(KernelOp kernel);

  /// The pointers that are read come before those that are written.
  SmallVector<Parameter, 0> tensorMaps, pointers, numbers;

  auto getAll() const {
    return llvm::concat<const Parameter>(tensorMaps, pointers, numbers);
  }
  /// The position among `pointers` of the buffer that a tensor map describes.
  unsigned findBuffer(const Parameter &tensorMap) const;
  unsigned countWritten() const {
    return llvm::count_if(pointers, std::mem_fn(&Parameter::isWritten));
  }
};

} // namespace mlir::bmm

#endif // BMM_DIALECT_SIGNATURE_H
