//===- Handles.h - Between the C API's handles and our objects --*- C++ -*-===//

#ifndef BMM_LIB_CAPI_HANDLES_H
#define BMM_LIB_CAPI_HANDLES_H

#include "lib/Runtime/Program.h"

namespace bmmjit {

/// Null for success.
BmmError *report(llvm::Error error);

/// Sets `program`, to null on failure.
BmmError *report(llvm::Expected<std::unique_ptr<Program>> made,
                 BmmProgram **program);

} // namespace bmmjit

#endif // BMM_LIB_CAPI_HANDLES_H
