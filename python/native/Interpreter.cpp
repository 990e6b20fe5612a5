//===- Interpreter.cpp - The GIL, and threads at Python's exit ------------===//

#include "Interpreter.h"

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <pthread.h>
#include <thread>
#include <unistd.h>

namespace nb = nanobind;
using namespace bmm::python;
using namespace std::chrono_literals;

/// The threads that have called us and may again, and those in native work.
static std::atomic<int> awake, working;
static std::atomic<bool> exiting;

namespace {
struct Thread {
  Thread() { ++awake; }
  ~Thread() { --awake; }

  /// Saved while the thread does without the GIL.
  PyThreadState *state = nullptr;
  bool finalizes = false;
};
} // namespace

static thread_local Thread self; // NOLINT: it fails only if memory is out

static void sleepIfExiting(const Thread &thread, bool hasGil) {
  if (!exiting || thread.finalizes)
    return;
  // A thread that gets here any later is being unwound, and has no GIL.
  if (hasGil && Py_IsInitialized())
    PyEval_SaveThread();
  --awake;
  while (true)
    pause();
}

static void releaseGil() {
  Thread &thread = self;
  sleepIfExiting(thread, /*hasGil=*/true);
  ++working;
  thread.state = PyEval_SaveThread();
}

static void acquireGil() {
  Thread &thread = self;
  // Until `working` falls, Python cannot begin to finalize.
  PyEval_RestoreThread(thread.state);
  --working;
  sleepIfExiting(thread, /*hasGil=*/true);
}

Visit::Visit() { sleepIfExiting(self, /*hasGil=*/true); }
Visit::~Visit() { sleepIfExiting(self, /*hasGil=*/true); }
WithoutGil::WithoutGil() { releaseGil(); }
WithoutGil::~WithoutGil() { acquireGil(); }
WithGil::WithGil() { acquireGil(); }
WithGil::~WithGil() { releaseGil(); }

static void stopOtherThreads() {
  self.finalizes = true;
  exiting = true;
  // A thread between two calls, or in a framework's allocator, gets a moment to
  // come by. It may be where PyTorch would not survive the unwinding either.
  // So do its fellows that have yet to make their first call.
  bool threaded = awake > 1;
  auto deadline = std::chrono::steady_clock::now() + 200ms;
  nb::gil_scoped_release unlock;
  while (working || (threaded && std::chrono::steady_clock::now() < deadline))
    std::this_thread::sleep_for(1ms);
}

/// Handlers may need daemon threads, and any may come after ours. But their
/// arguments are released only when all have run.
static int registerHandler(void *) {
  nb::capsule token(&exiting, [](void *) noexcept {
    // With a frame, this is atexit._clear or _run_exitfuncs, and Python goes
    // on.
    if (PyEval_GetFrame())
      Py_AddPendingCall(registerHandler, nullptr);
    else
      stopOtherThreads();
  });
  try {
    nb::module_::import_("atexit").attr("register")(nb::builtins()["id"],
                                                    token);
  } catch (nb::python_error &error) {
    error.restore();
    return -1;
  }
  return 0;
}

void bmm::python::watchExit() {
  pthread_atfork(nullptr, nullptr, [] {
    self.finalizes = false; // This makes `self`, if the thread has none yet.
    awake = 1;
    working = 0;
  });
  if (registerHandler(nullptr))
    throw nb::python_error();
}
