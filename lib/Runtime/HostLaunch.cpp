//===- HostLaunch.cpp - Sharing a CPU kernel's blocks among threads -------===//

#include "lib/Runtime/HostLaunch.h"

#include "lib/Runtime/Threads.h"
#include "llvm/Support/Alignment.h"

#include <atomic>
#include <cfenv>
#include <sys/mman.h>

using namespace bmmjit;
using namespace llvm;

constexpr size_t kHugePage = 2 << 20;

void bmmjit::adviseHugePages(void *data, size_t bytes) {
  size_t skipped = offsetToAlignedAddr(data, Align(kHugePage));
  if (bytes >= 2 * kHugePage)
    madvise(static_cast<char *>(data) + skipped,
            alignDown(bytes - skipped, kHugePage), MADV_HUGEPAGE);
}

/// Scratch memory for a launch from this thread. It is kept for the next one,
/// so that it stays mapped and in cache.
static Expected<char *> getScratch(size_t bytes) {
  thread_local sys::OwningMemoryBlock memory;
  if (memory.allocatedSize() < bytes + kHugePage) {
    std::error_code error;
    sys::OwningMemoryBlock larger(sys::Memory::allocateMappedMemory(
        bytes + kHugePage, nullptr,
        sys::Memory::MF_READ | sys::Memory::MF_WRITE, error));
    if (error)
      return fail(BMM_OUT_OF_MEMORY, "cannot map {0} bytes of scratch memory",
                  bytes);
    // On small pages, a packed panel would crowd some of L2's sets.
    madvise(larger.base(), larger.allocatedSize(), MADV_HUGEPAGE);
    std::swap(memory, larger);
  }
  return static_cast<char *>(memory.base()) +
         offsetToAlignedAddr(memory.base(), Align(kHugePage));
}

Error bmmjit::launchOnHost(Kernel::HostFunction function,
                           const LaunchSpec &spec, int64_t *parameters,
                           int64_t blocks) {
  if (blocks <= 0)
    return Error::success();
  int64_t useful = std::min(spec.threads, blocks);
  int threads =
      useful > 1 ? int(std::min<int64_t>(useful, getNumThreads())) : 1;
  size_t stride = alignTo(spec.sharedBytes, kHugePage);
  Expected<char *> scratch = getScratch(threads * stride);
  if (!scratch)
    return scratch.takeError();
  if (threads == 1) {
    function(parameters, 0, blocks, *scratch);
    return Error::success();
  }

  // Each thread has a range of its own, so that it meets the same data in each
  // call, and then helps those that lag. A piece packs its panel anew, so only
  // long ranges are cut up.
  constexpr int64_t kWakesPerPiece = 128, kMaxPieces = 8;
  int64_t pieces =
      std::clamp<int64_t>(useful / threads / kWakesPerPiece, 1, kMaxPieces);
  auto getStart = [&, all = threads * pieces](int64_t piece) {
    return blocks / all * piece + blocks % all * piece / all;
  };
  struct alignas(64) Range {
    std::atomic<int64_t> taken = 0;
  };
  std::vector<Range> ranges(threads);

  // All round and flush subnormals as the caller does.
  std::fenv_t callers;
  std::fegetenv(&callers);
  runTogether(threads, [&](int thread) {
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&callers);
    for (int step = 0; step < threads; ++step) {
      int owner = (thread + step) % threads;
      std::atomic<int64_t> &taken = ranges[owner].taken;
      for (int64_t next = taken++; next < pieces; next = taken++)
        function(parameters, getStart(owner * pieces + next),
                 getStart(owner * pieces + next + 1),
                 *scratch + thread * stride);
    }
    std::fesetenv(&own);
  });
  return Error::success();
}
