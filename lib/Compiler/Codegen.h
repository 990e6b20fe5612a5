//===- Codegen.h - From one bmm.kernel to machine code ----------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_CODEGEN_H
#define BMM_LIB_COMPILER_CODEGEN_H

#include "lib/Runtime/Kernel.h"

namespace bmmjit {

struct KernelSource {
  std::string name, target;
  /// The printed `bmm.kernel`.
  std::string text;
};

enum class CodeForm { LlvmIR, Assembly, Object };

/// One module with all of `sources`, which are for `target`. Kernels that share
/// a name are numbered. A GPU's assembly is PTX, and its object a cubin.
llvm::Expected<std::string> generateCode(llvm::ArrayRef<KernelSource> sources,
                                         llvm::StringRef target, CodeForm form);

/// The kernels for `sources`, from the cache or compiled in parallel. A GPU
/// kernel has its PTX and, if ptxas is there, a cubin for `device` or its
/// target.
llvm::Expected<std::vector<std::shared_ptr<Kernel>>>
compileKernels(llvm::ArrayRef<KernelSource> sources,
               const cuda::Device *device);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_CODEGEN_H
