//===- Signs.h - How a function reads its integer arguments -----*- C++ -*-===//
//
// MLIR's integers have no sign: each op says how it reads them. A caller's
// tensors have one, and 200 in a uint8 is -56 to an op that reads it as signed.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_COMPILER_SIGNS_H
#define BMM_LIB_COMPILER_SIGNS_H

#include "lib/Runtime/Plan.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace bmmjit {

/// The sign of each argument of a function that is not lowered yet. One that is
/// read in both ways, or in neither, is mere bits, and may have either.
std::vector<Sign> getSigns(mlir::func::FuncOp function);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_SIGNS_H
