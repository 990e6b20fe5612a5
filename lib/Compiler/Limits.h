//===- Limits.h - The largest functions that are compiled -------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_LIMITS_H
#define BMM_LIB_COMPILER_LIMITS_H

#include "mlir/IR/Operation.h"

namespace bmmjit {

// docs/limits.md lists these.
constexpr size_t kMaxBytes = 64 << 20, kMaxBrackets = 256, kMaxDepth = 1024,
                 kMaxAffineTerms = 4096, kMaxRank = 64, kMaxTensors = 64,
                 kMaxScalarOps = 2048, kMaxChain = 256,
                 kMaxInlinedOps = 1 << 20;

/// Refuses what no kernel could hold, and what would take the passes too deep
/// into the stack. It takes linear time, which verifiers and passes do only
/// within the limits, so `root` need not have been verified.
mlir::LogicalResult checkLimits(mlir::Operation *root);

/// The message for `count` of `what`, which is past `limit`.
std::string describeExcess(size_t count, llvm::StringRef what, size_t limit);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_LIMITS_H
