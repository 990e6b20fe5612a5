//===- DiskCache.h - Binaries in a folder -----------------------*- C++ -*-===//

#ifndef BMM_LIB_CACHE_DISKCACHE_H
#define BMM_LIB_CACHE_DISKCACHE_H

#include "lib/Runtime/Kernel.h"
#include "llvm/Support/Chrono.h"

namespace bmmjit {

/// One file for each kernel, named after its key: an artifact with no launches.
/// A file appears by one rename, and one that is damaged or stale is a miss. A
/// folder that cannot be used gets one warning, and is then ignored.
///
/// A file's modification time is that of its last use, and each store removes
/// the oldest files that exceed the limit. That needs no lock: a reader that
/// has a file open keeps it, and for a later one it is a miss.
class DiskCache {
public:
  /// $BMM_CACHE_DIR, or else bmm-jit in the user's cache folder; empty if there
  /// is none.
  static std::string getDefaultFolder();

  /// $BMM_CACHE_SIZE, in bytes or with K, M or G, or else 256M.
  static uint64_t getDefaultLimit();

  explicit DiskCache(std::string folder);

  const std::string &getFolder() const { return folder; }
  bool isUsable() const { return usable; }

  std::shared_ptr<Kernel> find(llvm::StringRef key) const;
  void store(const std::shared_ptr<Kernel> &kernel) const;

  /// Makes other processes wait for `key`. It dies with its holder. Where there
  /// can be none, work is only done twice. So a wait ends after `patience`, as
  /// the holder may be suspended, and at a signal, which the host will want to
  /// act on.
  class Lock {
  public:
    Lock(const DiskCache &cache, llvm::StringRef key,
         std::chrono::milliseconds patience = std::chrono::seconds(5));
    ~Lock();
    Lock(const Lock &) = delete;
    Lock &operator=(const Lock &) = delete;

  private:
    int file = -1;
  };

  /// The entry for `key`. Only a miss takes `lock`, and then looks again.
  std::shared_ptr<Kernel> findOrLock(llvm::StringRef key,
                                     std::optional<Lock> &lock) const;

  struct Usage {
    uint64_t entries = 0, bytes = 0;
  };
  Usage getUsage() const;

  /// Keeps the most recently used entries that fit in `maxBytes`. It touches no
  /// file that is not named as an entry, or as the draft of one.
  llvm::Error prune(uint64_t maxBytes) const;

  std::string getPath(llvm::StringRef key) const;

private:
  struct File {
    std::string path;
    uint64_t bytes;
    llvm::sys::TimePoint<> used;
    bool isDraft;
  };

  std::vector<File> list() const;
  void giveUp(const llvm::Twine &reason) const;

  std::string folder;
  bool usable = false;
};

} // namespace bmmjit

#endif // BMM_LIB_CACHE_DISKCACHE_H
