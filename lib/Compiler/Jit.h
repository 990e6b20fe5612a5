//===- Jit.h - Compiling at the first call, or ahead of time ----*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_JIT_H
#define BMM_LIB_COMPILER_JIT_H

#include "lib/Compiler/Compilation.h"
#include "lib/Runtime/Program.h"

namespace bmmjit {

/// Checks `source`, and returns a program that compiles it for each signature.
llvm::Expected<std::unique_ptr<Program>> createJitProgram(Source source);

/// The kernels and launches of `source` for `target`, with the sizes and
/// layouts that the source declares. It needs no GPU.
llvm::Expected<DraftPlan> draftAheadOfTime(const Source &source,
                                           llvm::StringRef target);

/// Compiles the kernels of `draft`, for `device` if there is one.
llvm::Expected<Plan> finishPlan(llvm::Expected<DraftPlan> draft,
                                const cuda::Device *device);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_JIT_H
