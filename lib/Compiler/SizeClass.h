//===- SizeClass.h - Calls that one plan serves -----------------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_SIZECLASS_H
#define BMM_LIB_COMPILER_SIZECLASS_H

#include "lib/Runtime/Arguments.h"
#include "mlir/IR/AffineMap.h"

namespace bmmjit {

/// The tensors that are like one: each `?` has the same bound and divisor, and
/// the strides follow from the sizes in the same way.
class SizeClass {
public:
  /// `shape` is the type's, and has as many dimensions as `tensor`.
  SizeClass(const DLTensor &tensor, llvm::ArrayRef<int64_t> shape, bool gpu);

  /// What `bmm.extents` says of them.
  mlir::AffineMap getExtents(mlir::MLIRContext *context) const;

  /// Appends bytes that tell it from any other class.
  void appendKey(std::string &key) const;

private:
  struct Dimension {
    /// A size that is the same in the whole class is both.
    int64_t multiple, most;
    /// The stride is the extent of dimension `after`, or else `stride`.
    int64_t after = -1, stride = 0;
  };
  llvm::SmallVector<Dimension> dims;
};

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_SIZECLASS_H
