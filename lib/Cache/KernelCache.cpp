//===- KernelCache.cpp - Each kernel is compiled once ---------------------===//

#include "lib/Cache/KernelCache.h"

#include "lib/Cache/DiskCache.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

#include <link.h>

using namespace bmmjit;
using namespace llvm;

/// The ELF notes of the library that this code is in. They hold its build ID,
/// which is a hash of all its contents.
static const std::string &getBuildNotes() {
  static const std::string notes = [] {
    std::string found;
    auto visit = [](dl_phdr_info *object, size_t, void *result) -> int {
      ArrayRef segments(object->dlpi_phdr, object->dlpi_phnum);
      uintptr_t here =
          reinterpret_cast<uintptr_t>(&getBuildNotes) - object->dlpi_addr;
      if (none_of(segments, [&](const ElfW(Phdr) & segment) {
            return segment.p_type == PT_LOAD &&
                   here - segment.p_vaddr < segment.p_memsz;
          }))
        return 0;
      for (const auto &segment : segments)
        if (segment.p_type == PT_NOTE)
          static_cast<std::string *>(result)->append(
              reinterpret_cast<const char *>(object->dlpi_addr +
                                             segment.p_vaddr),
              segment.p_memsz);
      return 1;
    };
    dl_iterate_phdr(visit, &found);
    return found;
  }();
  return notes;
}

KernelCache &KernelCache::get() {
  // Never destroyed: other threads may still run kernels at exit.
  static auto *cache = new KernelCache;
  return *cache;
}

std::string KernelCache::getKey(ArrayRef<StringRef> parts) {
  BLAKE3 hash;
  hash.update(getBuildNotes());
  for (StringRef part : parts) {
    hash.update(std::to_string(part.size()) + ":");
    hash.update(part);
  }
  return toHex(hash.final<16>(), /*LowerCase=*/true);
}

Expected<std::shared_ptr<Kernel>>
KernelCache::getOrCompile(StringRef key,
                          function_ref<Expected<Binary>()> compile) {
  std::unique_lock tableLock(mutex);
  Entry &entry = entries[key];
  tableLock.unlock();
  std::lock_guard entryLock(entry.mutex);
  if (entry.kernel) {
    count(BMM_MEMORY_HITS);
    return entry.kernel;
  }

  DiskCache disk(DiskCache::getDefaultFolder());
  Error error = Error::success();
  disk.withLock(key, [&] {
    if ((entry.kernel = disk.find(key))) {
      log("read " + entry.kernel->getBinary().name + " from " +
          disk.getPath(key));
      return count(BMM_DISK_HITS);
    }
    Binary binary;
    error = joinErrors(std::move(error), compile().moveInto(binary));
    if (error)
      return;
    count(BMM_COMPILES);
    binary.key = key;
    entry.kernel = std::make_shared<Kernel>(std::move(binary));
    disk.store(entry.kernel);
  });
  if (error)
    return error;
  return entry.kernel;
}
