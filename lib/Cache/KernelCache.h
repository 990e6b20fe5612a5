//===- KernelCache.h - Each kernel is compiled once -------------*- C++ -*-===//

#ifndef BMM_LIB_CACHE_KERNELCACHE_H
#define BMM_LIB_CACHE_KERNELCACHE_H

#include "lib/Runtime/Kernel.h"
#include "llvm/ADT/StringMap.h"

namespace bmmjit {

/// Keeps the most recently used kernels in memory. One that it drops lives on
/// in the programs that hold it, and on the GPUs that have loaded it.
class KernelCache {
public:
  explicit KernelCache(size_t maxBytes = 64 << 20) : maxBytes(maxBytes) {}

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
  /// Where the threads that want one kernel meet.
  struct Slot {
    std::mutex mutex;
    std::shared_ptr<Kernel> kernel;
  };
  struct Entry {
    std::shared_ptr<Slot> slot = std::make_shared<Slot>();
    uint64_t lastUse = 0;
    size_t bytes = 0;
  };

  std::shared_ptr<Slot> use(llvm::StringRef key);
  /// Records the size of an entry, and drops the oldest beyond the limit.
  void makeRoom(llvm::StringRef key, size_t bytes);

  const size_t maxBytes;
  std::mutex mutex;
  llvm::StringMap<Entry> entries;
  uint64_t uses = 0;
};

} // namespace bmmjit

#endif // BMM_LIB_CACHE_KERNELCACHE_H
