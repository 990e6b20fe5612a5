//===- Npy.h - NumPy's .npy files -------------------------------*- C++ -*-===//

#ifndef BMM_TOOLS_BMM_RUN_NPY_H
#define BMM_TOOLS_BMM_RUN_NPY_H

#include "lib/Reference/Tensor.h"
#include "lib/Runtime/Report.h"

namespace bmmjit {

struct Array {
  reference::Tensor tensor;
  /// MLIR's integers have no sign, but NumPy's do.
  bool isUnsigned = false;
};

/// Reads an array of `element`, in either byte order and either memory order.
/// NumPy has no bf16 or fp8. They are rounded from float32, or read as the bits
/// that it saves for ml_dtypes.
llvm::Expected<Array> parseNpy(llvm::StringRef bytes, mlir::Type element);

/// bf16 and fp8 are written as float32, which holds all their values.
std::string formatNpy(reference::Tensor tensor);

} // namespace bmmjit

#endif // BMM_TOOLS_BMM_RUN_NPY_H
