//===- Arguments.h - The tensors of a call ----------------------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_ARGUMENTS_H
#define BMM_LIB_RUNTIME_ARGUMENTS_H

#include "lib/Runtime/Plan.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/Support/MathExtras.h"

namespace bmmjit {

using Arguments = llvm::ArrayRef<DLTensor>;

inline char *getData(const DLTensor &tensor) {
  return tensor.data ? static_cast<char *>(tensor.data) + tensor.byte_offset
                     : nullptr;
}

inline llvm::ArrayRef<int64_t> getShape(const DLTensor &tensor) {
  return {tensor.shape, size_t(tensor.ndim)};
}

/// The bytes, at most 16, that the first element is aligned to.
inline int64_t getAlignment(const DLTensor &tensor) {
  return int64_t(llvm::MinAlign(
      reinterpret_cast<uintptr_t>(tensor.data) + tensor.byte_offset, 16));
}

inline bool isEmpty(const DLTensor &tensor) {
  return llvm::is_contained(getShape(tensor), 0);
}

/// In elements. A tensor with no strides is dense.
llvm::SmallVector<int64_t> getStrides(const DLTensor &tensor);

/// The MLIR name of a type, such as "bf16". Signed and unsigned are alike.
std::string getTypeName(DLDataType dtype);

/// The one device that holds all `arguments`, if it is one that we run on.
/// It is kDLCUDAManaged if they all suit any GPU.
llvm::Expected<DLDevice> getDevice(Arguments arguments);

/// Checks that no integers are signed and read as unsigned, or the reverse.
llvm::Error checkSigns(Arguments arguments, llvm::ArrayRef<Sign> signs);

/// Checks the type, shape and extent of argument `index`. A negative size in
/// `shape` matches any.
llvm::Error checkArgument(Arguments arguments, size_t index, DLDataType dtype,
                          llvm::ArrayRef<int64_t> shape);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_ARGUMENTS_H
