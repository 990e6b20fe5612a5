//===- DiskCache.h - Binaries in a folder -----------------------*- C++ -*-===//

#ifndef BMM_LIB_CACHE_DISKCACHE_H
#define BMM_LIB_CACHE_DISKCACHE_H

#include "lib/Runtime/Kernel.h"

namespace bmmjit {

/// One file for each kernel, named after its key: an artifact with no launches.
/// A file appears by one rename, and one that is damaged or stale is a miss. A
/// folder that cannot be used gets one warning, and is then ignored.
class DiskCache {
public:
  /// $BMM_CACHE_DIR, or else bmm-jit in the user's cache folder; empty if there
  /// is none.
  static std::string getDefaultFolder();

  explicit DiskCache(std::string folder);

  std::shared_ptr<Kernel> find(llvm::StringRef key) const;
  void store(const std::shared_ptr<Kernel> &kernel) const;

  /// Runs `work` while no other process does so for `key`. The lock dies with
  /// its holder.
  void withLock(llvm::StringRef key, llvm::function_ref<void()> work) const;

  std::string getPath(llvm::StringRef key) const;

private:
  void giveUp(const llvm::Twine &reason) const;

  std::string folder;
  bool usable = false;
};

} // namespace bmmjit

#endif // BMM_LIB_CACHE_DISKCACHE_H
