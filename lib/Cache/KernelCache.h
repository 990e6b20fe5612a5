//===- KernelCache.h - Each kernel is compiled once -------------*- C++ -*-===//

#ifndef BMM_LIB_CACHE_KERNELCACHE_H
#define BMM_LIB_CACHE_KERNELCACHE_H

#include "lib/Runtime/Kernel.h"
#include "llvm/ADT/StringMap.h"

namespace bmmjit {

class KernelCache {
public:
  /// The process's cache.
  static KernelCache &get();

  /// A digest of this build of the compiler and of `parts`, which must name all
  /// else that a binary depends on.
  static std::string getKey(llvm::ArrayRef<llvm::StringRef> parts);

  /// Looks in memory, then in the default folder, and then compiles. Threads
  /// and processes that want one key at one time wait for the first of them.
  llvm::Expected<std::shared_ptr<Kernel>>
  getOrCompile(llvm::StringRef key,
               llvm::function_ref<llvm::Expected<Binary>()> compile);

private:
  struct Entry {
    std::mutex mutex;
    std::shared_ptr<Kernel> kernel;
  };

  std::mutex mutex;
  llvm::StringMap<Entry> entries;
};

} // namespace bmmjit

#endif // BMM_LIB_CACHE_KERNELCACHE_H
