//===- Replays.h - Launches that come back, as CUDA graphs ------*- C++ -*-===//
//
// The host takes longer to launch a small kernel than the GPU to run it. But a
// loop over a model mostly passes the same addresses again, and its launches
// are then the same in every bit.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_RUNTIME_REPLAYS_H
#define BMM_LIB_RUNTIME_REPLAYS_H

#include "lib/Runtime/Cuda.h"

#include <list>
#include <mutex>

namespace bmmjit {

/// Takes a kernel and its parameters, as `cuLaunchKernelEx` does.
using Submit = llvm::function_ref<cuda::Result(const cuda::LaunchConfig &,
                                               cuda::Handle, void **)>;

/// The graphs of one executable. They are built node by node, since a capture
/// would fail any thread that waits for the device meanwhile.
class Replays {
public:
  explicit Replays(const cuda::Device &gpu) : gpu(gpu) {}
  ~Replays();

  /// Whether a plan of so many launches gains, and the driver can do it.
  static bool pays(const cuda::Device &gpu, size_t launches);

  /// Launches a graph of what `launchAll` submits, if these `addresses` and
  /// this `stream` have come often enough. Gives whether it has.
  llvm::Expected<bool> run(llvm::ArrayRef<char *> addresses,
                           cuda::Handle stream,
                           llvm::function_ref<llvm::Error(Submit)> launchAll);

private:
  struct Entry {
    std::vector<char *> addresses;
    /// A graph's launches wait for each other, so streams share none.
    cuda::Handle stream, graph = nullptr;
    int64_t calls = 0;
  };

  Entry &find(llvm::ArrayRef<char *> addresses, cuda::Handle stream);
  /// Null if that fails.
  cuda::Handle build(llvm::function_ref<llvm::Error(Submit)> launchAll) const;
  void destroy(const Entry &entry) const;

  const cuda::Device &gpu;
  std::mutex mutex;
  /// The latest first.
  std::list<Entry> entries;
  /// The calls that a graph must be worth, which are more once one is wasted.
  int64_t patience = 8;
};

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_REPLAYS_H
