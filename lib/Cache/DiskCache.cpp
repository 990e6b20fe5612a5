//===- DiskCache.cpp - Binaries in a folder -------------------------------===//

#include "lib/Cache/DiskCache.h"

#include "lib/Runtime/Artifact.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <fcntl.h>
#include <unistd.h>

using namespace bmmjit;
using namespace llvm;
namespace fs = sys::fs;

std::string DiskCache::getDefaultFolder() {
  if (StringRef chosen = getEnvironment("BMM_CACHE_DIR"); !chosen.empty())
    return chosen.str();
  SmallString<128> path;
  if (sys::path::cache_directory(path))
    sys::path::append(path, "bmm-jit");
  return path.str().str();
}

DiskCache::DiskCache(std::string path) : folder(std::move(path)) {
  fs::file_status status;
  std::error_code error =
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all);
  if (!error)
    error = fs::status(folder, status);
  if (error)
    giveUp(error.message());
  else if (!fs::is_directory(status))
    giveUp("it is not a folder");
  else if (status.permissions() & fs::others_write ||
           (status.getUser() != geteuid() && status.getUser() != 0))
    giveUp("other users can write to it, and it would hold code");
  else
    usable = true;
}

void DiskCache::giveUp(const Twine &reason) const {
  static std::mutex mutex;
  static StringSet<> warned;
  std::lock_guard lock(mutex);
  if (warned.insert(folder).second)
    warn("cannot use the cache folder '" + folder + "' (" + reason +
         "); kernels are kept in memory only. BMM_CACHE_DIR names another.");
}

std::string DiskCache::getPath(StringRef key) const {
  return (folder + "/" + key + ".bmm").str();
}

std::shared_ptr<Kernel> DiskCache::find(StringRef key) const {
  if (!usable)
    return nullptr;
  auto file = MemoryBuffer::getFile(getPath(key), /*IsText=*/false,
                                    /*RequiresNullTerminator=*/false,
                                    /*IsVolatile=*/true);
  if (!file)
    return nullptr;
  Expected<std::vector<Plan>> plans = readArtifact((*file)->getBuffer());
  if (!plans) {
    log(getPath(key) + ": " + toString(plans.takeError()));
    return nullptr;
  }
  const auto &kernels = plans->front().kernels;
  return kernels.size() == 1 && kernels[0]->getBinary().key == key ? kernels[0]
                                                                   : nullptr;
}

void DiskCache::store(const std::shared_ptr<Kernel> &kernel) const {
  if (!usable)
    return;
  Plan plan;
  plan.kernels = {kernel};
  std::string path = getPath(kernel->getBinary().key);
  SmallString<128> draft;
  std::error_code error = fs::createUniqueFile(path + ".%%%%%%%%", draft);
  if (!error)
    error = writeFile(draft, writeArtifact({plan}));
  if (!error)
    error = fs::rename(draft, path);
  if (error) {
    unlink(draft.c_str());
    giveUp(error.message());
  }
}

void DiskCache::withLock(StringRef key, function_ref<void()> work) const {
  // Each key has a byte of one file. With no lock, work is only done twice.
  int file = usable ? open((folder + "/lock").c_str(),
                           O_CREAT | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR)
                    : -1;
  if (file < 0)
    return work();
  struct flock range = {.l_type = F_WRLCK,
                        .l_whence = SEEK_SET,
                        .l_start = off_t(xxh3_64bits(key) >> 33),
                        .l_len = 1};
  sys::RetryAfterSignal(-1, fcntl, file, F_OFD_SETLKW, &range);
  work();
  // A child that was forked meanwhile shares the lock, so closing is not
  // enough.
  range.l_type = F_UNLCK;
  fcntl(file, F_OFD_SETLK, &range);
  close(file);
}
