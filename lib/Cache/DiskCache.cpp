//===- DiskCache.cpp - Binaries in a folder -------------------------------===//

#include "lib/Cache/DiskCache.h"

#include "lib/Runtime/Artifact.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <fcntl.h>
#include <sys/stat.h>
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

uint64_t DiskCache::getDefaultLimit() {
  constexpr uint64_t kDefault = 256 << 20;
  StringRef setting = getEnvironment("BMM_CACHE_SIZE"), unit = setting;
  if (setting.empty())
    return kDefault;
  constexpr StringLiteral kUnits[] = {"", "K", "M", "G"};
  uint64_t count = 0;
  if (!unit.consumeInteger(10, count))
    for (auto [power, name] : enumerate(kUnits))
      if (unit.equals_insensitive(name))
        return SaturatingMultiply(count, uint64_t(1) << 10 * power);
  static std::once_flag warned;
  std::call_once(warned, [&] {
    warn("BMM_CACHE_SIZE is '" + setting +
         "', which is no size such as 500M or 2G; the limit is 256M");
  });
  return kDefault;
}

/// The user's own group counts as the user: a umask of 002 is common.
static bool othersCanWrite(const fs::file_status &status) {
  return status.permissions() & fs::others_write ||
         (status.permissions() & fs::group_write &&
          status.getGroup() != getegid()) ||
         (status.getUser() != geteuid() && status.getUser() != 0);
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
  else if (othersCanWrite(status))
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
  if (kernels.size() != 1 || kernels[0]->getBinary().key != key)
    return nullptr;
  // Access times are no guide: most file systems are mounted not to keep them.
  utimensat(AT_FDCWD, getPath(key).c_str(), /*now*/ nullptr, 0);
  return kernels[0];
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
  if (Error failure = prune(getDefaultLimit()))
    log(toString(std::move(failure)));
}

std::vector<DiskCache::File> DiskCache::list() const {
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator it(folder, error, /*follow_symlinks=*/false), end;
       usable && it != end && !error; it.increment(error)) {
    auto [key, suffix] = sys::path::filename(it->path()).split('.');
    bool isDraft = suffix.starts_with("bmm.") && suffix.size() == 12 &&
                   all_of(suffix.drop_front(4), isHexDigit);
    if (key.size() != 32 || !all_of(key, isHexDigit) ||
        (suffix != "bmm" && !isDraft))
      continue;
    auto status = it->status();
    if (status && status->type() == fs::file_type::regular_file)
      files.push_back({it->path(), status->getSize(),
                       status->getLastModificationTime(), isDraft});
  }
  return files;
}

DiskCache::Usage DiskCache::getUsage() const {
  Usage usage;
  for (const File &file : list())
    if (!file.isDraft) {
      ++usage.entries;
      usage.bytes += file.bytes;
    }
  return usage;
}

Error DiskCache::prune(uint64_t maxBytes) const {
  std::vector<File> files = list();
  sort(files, [](const File &a, const File &b) { return a.used > b.used; });
  // A draft that is this old was left by a writer that died.
  auto abandoned = std::chrono::system_clock::now() - std::chrono::hours(1);
  uint64_t bytes = 0;
  for (const File &file : files) {
    bytes += file.isDraft ? 0 : file.bytes;
    if (file.isDraft ? file.used > abandoned : maxBytes && bytes <= maxBytes)
      continue;
    if (std::error_code error = fs::remove(file.path))
      return fail(BMM_SYSTEM_FAILURE, "cannot remove {0}: {1}", file.path,
                  error.message());
  }
  return Error::success();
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
