//===- Executable.h - A plan, bound to one kind of call ---------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_EXECUTABLE_H
#define BMM_LIB_RUNTIME_EXECUTABLE_H

#include "lib/Runtime/Arguments.h"
#include "lib/Runtime/Cublas.h"
#include "lib/Runtime/Kernel.h"
#include "lib/Runtime/Replays.h"

namespace bmmjit {

/// The caller's side of a run.
struct Caller {
  void *stream;
  BmmAllocator allocate;
  void *context;
  /// False for the tuner's runs, which the counters leave out.
  bool counted = true;
};

struct Observer {
  BmmLaunchCallback notify = nullptr;
  void *context = nullptr;
};

/// That of this thread.
Observer &getObserver();

/// The failure to bind a plan to a partition of a GPU that is too small for one
/// of its clusters.
struct ClusterTooLarge : llvm::ErrorInfo<ClusterTooLarge, Failure> {
  static char ID;
  using ErrorInfo::ErrorInfo;
};

/// A plan with its kernels loaded and all worked out but the addresses. It
/// serves every call with the same sizes, strides, alignment and context.
class Executable {
public:
  static llvm::Expected<std::unique_ptr<Executable>>
  bind(Plan plan, Arguments arguments, const cuda::Device *gpu);

  llvm::Error run(Arguments arguments, const Caller &caller) const;

  int64_t getWorkspaceBytes() const { return workspaceBytes; }

private:
  /// One launch, or those of a convoy.
  using Grid = llvm::ArrayRef<LaunchSpec>;

  Executable(Plan plan, const cuda::Device *gpu)
      : plan(std::move(plan)), gpu(gpu) {}

  llvm::Error evaluate(Arguments arguments);
  llvm::Error checkArguments(Arguments arguments) const;
  llvm::Error checkBuffers() const;
  uint64_t countBlocks(Grid grid) const;
  llvm::Error checkLaunches() const;
  void layOutWorkspace();
  llvm::Error loadKernels();
  llvm::Error checkClusters() const;

  llvm::SmallVector<int64_t> getValues(llvm::ArrayRef<Expr> exprs) const;
  llvm::Expected<char *> allocate(const Caller &caller, int32_t index,
                                  DLDataType dtype,
                                  llvm::ArrayRef<int64_t> shape) const;
  llvm::Error encode(const TensorMapSpec &spec, void *address,
                     cuda::TensorMap &map) const;
  llvm::Error launch(Grid grid, llvm::ArrayRef<char *> buffers, void *stream,
                     Submit submit) const;
  /// Whether a graph has made the launches.
  llvm::Expected<bool> replay(llvm::ArrayRef<char *> buffers,
                              void *stream) const;
  llvm::Error interpret(const LaunchSpec &spec, size_t member,
                        llvm::ArrayRef<char *> buffers,
                        Arguments arguments) const;

  Plan plan;
  std::vector<Grid> grids;
  /// Null on the CPU.
  const cuda::Device *gpu;
  /// The value of each of the plan's nodes.
  std::vector<int64_t> values;
  /// For each kernel, its CUfunction or its HostFunction.
  std::vector<void *> functions;
  llvm::SmallDenseMap<const LaunchSpec *, std::unique_ptr<CublasCall>>
      libraryCalls;
  /// For each buffer that is no argument, its place in the workspace.
  std::vector<int64_t> offsets;
  int64_t workspaceBytes = 0;
  /// Null if it is never replayed.
  std::unique_ptr<Replays> replays;
};

/// The most shared memory that any launch of `plan` asks for.
int64_t getSharedBytes(const Plan &plan);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_EXECUTABLE_H
