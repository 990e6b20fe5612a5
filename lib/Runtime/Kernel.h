//===- Kernel.h - A binary, loaded where it is needed -----------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_KERNEL_H
#define BMM_LIB_RUNTIME_KERNEL_H

#include "lib/Runtime/Cuda.h"
#include "lib/Runtime/Plan.h"
#include "llvm/ADT/DenseMap.h"
#include "llvm/Support/Memory.h"

#include <mutex>

namespace bmmjit {

class Kernel {
public:
  using HostFunction = void (*)(int64_t *parameters, int64_t beginBlock,
                                int64_t endBlock, char *scratch);

  explicit Kernel(Binary binary) : binary(std::move(binary)) {}

  const Binary &getBinary() const { return binary; }

  /// The host memory that it takes, once loaded.
  size_t countBytes() const {
    return sizeof *this + binary.ptx.size() +
           binary.code.size() * (binary.ptx.empty() ? 2 : 1);
  }

  /// The CUfunction in the context of `device`. Its code outlives the kernel,
  /// since a CUDA graph may hold it, and is found again by any later kernel
  /// with the same code.
  llvm::Expected<cuda::Handle> load(const cuda::Device &device) const;
  llvm::Expected<HostFunction> loadOnHost();

private:
  Binary binary;
  std::mutex mutex;
  llvm::sys::OwningMemoryBlock hostCode;
};

inline bool isCpuTarget(llvm::StringRef target) {
  return target.starts_with("cpu");
}

/// The first of `features`, as in "+avx2,+fma", that this CPU lacks; empty if
/// it has them all.
llvm::StringRef findMissingFeature(llvm::StringRef features);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_KERNEL_H
