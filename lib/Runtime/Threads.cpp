//===- Threads.cpp - The threads that run CPU kernels ---------------------===//

#include "lib/Runtime/Threads.h"

#include "lib/Runtime/Report.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Threading.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <dlfcn.h>
#include <mutex>
#include <pthread.h>
#include <thread>

using namespace bmmjit;
using namespace llvm;

constexpr int kMaxThreads = 1024;

using Work = function_ref<void(int)>;

namespace {

/// PyTorch's thread count, and the OpenMP runtime that it is linked with.
/// LLVM's and Intel's runtimes have GNU's entry point too.
struct Torch {
  int (*getNumThreads)();
  void (*parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);
  int (*getThreadNumber)();
};

/// Workers that spin for a moment after a job, and then sleep. A job never
/// waits for a worker to wake: one that comes late finds it closed.
class Pool {
public:
  void run(int threads, Work work) {
    std::unique_lock turn(busy, std::try_to_lock);
    if (!turn)
      return work(0);
    grow(threads - 1);
    job = work;
    wanted = threads;
    {
      std::lock_guard lock(mutex);
      called = threads;
      ++epoch;
    }
    for (int index = 1; index < threads && index <= std::ssize(workers);
         ++index)
      workers[index - 1]->wake.notify_one();
    work(0);
    wanted = 0;
    while (active)
      std::this_thread::yield();
  }

private:
  struct Worker {
    Pool &pool;
    int index;
    std::condition_variable wake;
  };

  /// If the system refuses a thread, the others do its work.
  void grow(int count) {
    while (std::ssize(workers) < count) {
      std::unique_ptr<Worker> worker(
          new Worker{*this, int(workers.size()) + 1});
      // Signals are for the host's threads.
      sigset_t all, before;
      sigfillset(&all);
      pthread_sigmask(SIG_SETMASK, &all, &before);
      pthread_t thread;
      int error = pthread_create(&thread, nullptr, serve, worker.get());
      pthread_sigmask(SIG_SETMASK, &before, nullptr);
      if (error)
        return;
      pthread_detach(thread);
      workers.push_back(std::move(worker));
    }
  }

  [[noreturn]] static void *serve(void *argument) {
    auto &[pool, index, wake] = *static_cast<Worker *>(argument);
    set_thread_name("bmm-worker");
    for (uint64_t seen = 0;;) {
      pool.await(seen, index, wake);
      seen = pool.epoch;
      // While `active` is up, an open job stays valid.
      ++pool.active;
      if (index < pool.wanted)
        pool.job(index);
      --pool.active;
    }
  }

  void await(uint64_t seen, int index, std::condition_variable &wake) {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds kSpin(200);
    auto isCalled = [&] { return epoch != seen && index < called; };
    for (auto until = Clock::now() + kSpin; Clock::now() < until;) {
      if (isCalled())
        return;
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex);
    wake.wait(lock, isCalled);
  }

  /// Held by the one caller whose job this is.
  std::mutex busy;
  std::vector<std::unique_ptr<Worker>> workers;
  Work job;
  /// Guards a change of `epoch` against a worker that is going to sleep.
  std::mutex mutex;
  std::atomic<uint64_t> epoch = 0;
  /// The threads of the last job, and the same but 0 once it is closed.
  std::atomic<int> called = 0, wanted = 0;
  std::atomic<int> active = 0;
};

} // namespace

static std::atomic<const Torch *> torch;
static std::atomic<int> requested;

/// Whether this process was forked and has not run a new program since: Linux's
/// PF_FORKNOEXEC. It tells of a fork from before this library was loaded.
static bool readForkFlag() {
  constexpr unsigned kFlagsField = 7, kForkNoExec = 0x40;
  auto file = MemoryBuffer::getFileAsStream("/proc/self/stat");
  if (!file)
    return false;
  auto fields = to_vector(split((*file)->getBuffer().rsplit(')').second, ' '));
  unsigned flags = 0;
  return fields.size() > kFlagsField &&
         to_integer(fields[kFlagsField], flags) && (flags & kForkNoExec);
}

/// Never destroyed, as its workers outlive `main`.
static std::atomic<Pool *> pool;

static bool watchForks() noexcept;
static bool forked = watchForks();

/// A child has none of the pool's workers, and its locks may be held.
static bool watchForks() noexcept {
  pthread_atfork(nullptr, nullptr, [] {
    forked = true;
    pool = nullptr;
  });
  return readForkFlag();
}

static Pool &getPool() {
  if (Pool *none = nullptr; !pool) {
    auto *made = new Pool;
    if (!pool.compare_exchange_strong(none, made))
      delete made;
  }
  return *pool;
}

void bmmjit::findHostThreads() {
  void *library =
      torch ? nullptr : dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!library)
    return;
  static const Torch found = [&] {
    Torch symbols;
    auto find = [&]<typename T>(T &function, const char *name) {
      function = reinterpret_cast<T>(dlsym(library, name));
    };
    find(symbols.getNumThreads, "_ZN2at15get_num_threadsEv");
    find(symbols.parallel, "GOMP_parallel");
    find(symbols.getThreadNumber, "omp_get_thread_num");
    return symbols;
  }();
  torch = &found;
}

static int readThreadsFromEnvironment() {
  StringRef text = getEnvironment("BMM_NUM_THREADS");
  int count = 0;
  if (text.empty() || (to_integer(text, count, 10) && count > 0))
    return count;
  warn("ignoring BMM_NUM_THREADS=" + text + ": it is no positive integer");
  return 0;
}

int bmmjit::getNumThreads() {
  static const int environment = readThreadsFromEnvironment();
  static const int cores = int(hardware_concurrency().compute_thread_count());
  const Torch *host = torch;
  int count = requested;
  if (!count)
    count = environment;
  if (!count)
    count = host && host->getNumThreads ? host->getNumThreads() : cores;
  return std::clamp(count, 1, kMaxThreads);
}

void bmmjit::setNumThreads(unsigned count) {
  requested = int(std::min<unsigned>(count, kMaxThreads));
}

void bmmjit::runTogether(int threads, Work work) {
  const Torch *host = torch;
  if (forked || !host || !host->getNumThreads || !host->parallel ||
      !host->getThreadNumber)
    return getPool().run(threads, work);

  // GNU's runtime ends the threads that a smaller team leaves out, and PyTorch
  // would have to start them again.
  auto member = [&] {
    if (int index = host->getThreadNumber(); index < threads)
      work(index);
  };
  host->parallel([](void *call) { (*static_cast<decltype(member) *>(call))(); },
                 &member, std::max(threads, host->getNumThreads()), 0);
}
