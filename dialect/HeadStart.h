//===- HeadStart.h - Reading while other kernels still run ------*- C++ -*-===//
//
// On sm_90 a kernel starts before those ahead of it have ended, and waits for
// them before it touches memory. Two attributes of a `bmm.kernel` let it load
// its weights first.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_DIALECT_HEADSTART_H
#define BMM_DIALECT_HEADSTART_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::bmm {

/// The number of a factor that no kernel still writes when this one starts.
constexpr StringLiteral kSettled = "bmm.settled";

/// No later kernel starts until all before this one have ended. A kernel of
/// tiles is a fence without saying so.
constexpr StringLiteral kFence = "bmm.fence";

} // namespace mlir::bmm

#endif // BMM_DIALECT_HEADSTART_H
