//===- Autotune.h - Choosing among schedules by timing them -----*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_AUTOTUNE_H
#define BMM_LIB_COMPILER_AUTOTUNE_H

#include "lib/Runtime/Cuda.h"
#include "passes/schedule/Scheduler.h"

namespace bmmjit {

/// Gives each product among `ops`, which are scheduled and have static sizes,
/// the fastest of the cost model's best few schedules. Winners are kept in the
/// disk cache. An op that cannot be timed keeps its schedule.
void autotune(llvm::ArrayRef<mlir::bmm::FusedOp> ops, mlir::bmm::Matmul matmul,
              const cuda::Device &device);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_AUTOTUNE_H
