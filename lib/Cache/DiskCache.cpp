//===- DiskCache.cpp - Binaries in a folder -------------------------------===//

#include "lib/Cache/DiskCache.h"

#include "lib/Runtime/Artifact.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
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

/// Whether the group is named after the user, and has no other members.
static bool isUsersOwn(gid_t id) {
  std::array<char, 4096> userText, groupText;
  passwd user, *foundUser = nullptr;
  group owners, *foundGroup = nullptr;
  getpwuid_r(geteuid(), &user, userText.data(), userText.size(), &foundUser);
  getgrgid_r(id, &owners, groupText.data(), groupText.size(), &foundGroup);
  return foundUser && foundGroup && StringRef(owners.gr_name) == user.pw_name &&
         !owners.gr_mem[0];
}

/// A group of the user's own counts as the user: with one, a umask of 002 is
/// common.
static bool othersCanWrite(const fs::file_status &status) {
  return status.permissions() & fs::others_write ||
         (status.permissions() & fs::group_write &&
          !isUsersOwn(status.getGroup())) ||
         (status.getUser() != geteuid() && status.getUser() != 0);
}

DiskCache::DiskCache(std::string path) : folder(std::move(path)) {
  fs::file_status status;
  std::error_code error =
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all);
  if (!error)
    error = fs::status(folder, status);
  if (folder.empty())
    giveUp("the user has no home folder");
  else if (error)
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

/// Null unless `path` is a regular file that others cannot write to. The open
/// file is asked, since whoever owns a folder above could exchange the cache.
static std::unique_ptr<MemoryBuffer> readPrivateFile(const std::string &path) {
  int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0)
    return nullptr;
  scope_exit cleanUp([&] { close(file); });
  fs::file_status status;
  if (fs::status(file, status) || !fs::is_regular_file(status) ||
      othersCanWrite(status))
    return nullptr;
  auto buffer = MemoryBuffer::getOpenFile(file, path, status.getSize(),
                                          /*RequiresNullTerminator=*/false,
                                          /*IsVolatile=*/true);
  return buffer ? std::move(*buffer) : nullptr;
}

std::shared_ptr<Kernel> DiskCache::find(StringRef key) const {
  auto file = usable ? readPrivateFile(getPath(key)) : nullptr;
  if (!file)
    return nullptr;
  Expected<Artifact> entry = readArtifact(file->getBuffer());
  if (!entry) {
    log(getPath(key) + ": " + toString(entry.takeError()));
    return nullptr;
  }
  const auto &kernels = entry->plans[0].kernels;
  if (kernels.size() != 1 || kernels[0]->getBinary().key != key)
    return nullptr;
  // Access times are no guide: most file systems are mounted not to keep them.
  utimensat(AT_FDCWD, getPath(key).c_str(), /*now*/ nullptr, 0);
  return kernels[0];
}

std::shared_ptr<Kernel> DiskCache::findOrLock(StringRef key,
                                              std::optional<Lock> &lock) const {
  if (std::shared_ptr<Kernel> kernel = find(key))
    return kernel;
  lock.emplace(*this, key);
  return find(key);
}

void DiskCache::store(const std::shared_ptr<Kernel> &kernel) const {
  if (!usable)
    return;
  Plan plan;
  plan.kernels = {kernel};
  std::string path = getPath(kernel->getBinary().key);
  SmallString<128> draft;
  std::error_code error = fs::createUniqueFile(path + ".%%%%%%%%", draft,
                                               fs::all_read | fs::owner_write);
  if (!error)
    error = writeFile(draft, writeArtifact({{plan}}));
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

DiskCache::Lock::Lock(const DiskCache &cache, StringRef key,
                      std::chrono::milliseconds patience) {
  if (cache.usable)
    file = open((cache.folder + "/lock").c_str(),
                O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
  // Each key has a byte of one file.
  struct flock range = {.l_type = F_WRLCK,
                        .l_whence = SEEK_SET,
                        .l_start = off_t(xxh3_64bits(key) >> 33),
                        .l_len = 1};
  // Only a signal could end the kernel's own wait, and signals are the host's.
  constexpr timespec kPause = {.tv_nsec = 2'000'000};
  auto deadline = std::chrono::steady_clock::now() + patience;
  while (file >= 0 && fcntl(file, F_OFD_SETLK, &range) &&
         (errno == EAGAIN || errno == EACCES))
    if (std::chrono::steady_clock::now() > deadline ||
        nanosleep(&kPause, nullptr)) {
      log("stopped waiting for the process that makes " + cache.getPath(key));
      return;
    }
}

DiskCache::Lock::~Lock() {
  if (file < 0)
    return;
  // A child that was started meanwhile may share the lock, so closing is not
  // enough.
  struct flock all = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
  fcntl(file, F_OFD_SETLK, &all);
  close(file);
}
