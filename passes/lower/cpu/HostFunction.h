//===- HostFunction.h - The function of a kernel on the CPU -----*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_CPU_HOSTFUNCTION_H
#define BMM_PASSES_LOWER_CPU_HOSTFUNCTION_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// What a call of the function is to do.
struct HostCall {
  /// A range of blocks.
  Val begin, end;
  /// The thread's own memory.
  Val scratch;
};

/// Puts before `op` a module with a function `(i64 *parameters, i64 begin, i64
/// end, ptr scratch)`, which `body` fills. The word after the parameters is
/// Kernel::fault.
void emitHostFunction(KernelOp op,
                      function_ref<void(Kernel &, const HostCall &)> body);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_CPU_HOSTFUNCTION_H
