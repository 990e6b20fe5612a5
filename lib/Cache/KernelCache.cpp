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

std::shared_ptr<KernelCache::Slot> KernelCache::use(StringRef key) {
  std::lock_guard lock(mutex);
  Entry &entry = entries[key];
  entry.lastUse = ++uses;
  return entry.slot;
}

void KernelCache::makeRoom(StringRef key, size_t bytes) {
  std::lock_guard lock(mutex);
  if (auto known = entries.find(key); known != entries.end())
    known->second.bytes = bytes;
  auto byAge = to_vector(make_pointer_range(entries));
  sort(byAge, [](const auto *a, const auto *b) {
    return a->second.lastUse > b->second.lastUse;
  });
  size_t total = 0;
  for (StringMapEntry<Entry> *entry : byAge)
    if ((total += entry->second.bytes) > maxBytes)
      entries.erase(entry->first());
}

static Expected<std::shared_ptr<Kernel>>
readOrCompile(StringRef key, function_ref<Expected<Binary>()> compile) {
  DiskCache disk(DiskCache::getDefaultFolder());
  std::optional<DiskCache::Lock> lock;
  if (std::shared_ptr<Kernel> kernel = disk.findOrLock(key, lock)) {
    log("read " + kernel->getBinary().name + " from " + disk.getPath(key));
    count(BMM_DISK_HITS);
    return kernel;
  }
  Expected<Binary> binary = compile();
  if (!binary)
    return binary.takeError();
  count(BMM_COMPILES);
  binary->key = key;
  auto kernel = std::make_shared<Kernel>(std::move(*binary));
  disk.store(kernel);
  return kernel;
}

Expected<std::shared_ptr<Kernel>>
KernelCache::getOrCompile(StringRef key,
                          function_ref<Expected<Binary>()> compile) {
  std::shared_ptr<Slot> slot = use(key);
  std::lock_guard lock(slot->mutex);
  if (slot->kernel) {
    count(BMM_MEMORY_HITS);
    return slot->kernel;
  }
  Error error = readOrCompile(key, compile).moveInto(slot->kernel);
  makeRoom(key, sizeof(Slot) + (error ? 0 : slot->kernel->countBytes()));
  if (error)
    return error;
  return slot->kernel;
}
