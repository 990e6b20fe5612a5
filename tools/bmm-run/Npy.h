//===- Npy.h - NumPy's .npy files -------------------------------*- C++ -*-===//

#ifndef BMM_TOOLS_BMM_RUN_NPY_H
#define BMM_TOOLS_BMM_RUN_NPY_H

#include "lib/Reference/Tensor.h"
#include "lib/Runtime/Report.h"

namespace bmmjit {

/// Reads an array of `element`, in either byte order and either memory order.
/// NumPy has no bf16, so that is read from, and written as, float32.
llvm::Expected<reference::Tensor> parseNpy(llvm::StringRef bytes,
                                           mlir::Type element);

std::string formatNpy(reference::Tensor tensor);

} // namespace bmmjit

#endif // BMM_TOOLS_BMM_RUN_NPY_H
