//===- Gpu.h - Threads, barriers and shared memory --------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_GPU_GPU_H
#define BMM_PASSES_LOWER_GPU_GPU_H

#include "dialect/tile/Types.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "passes/lower/Kernel.h"

namespace mlir::bmm {

Val getLane(Emitter &e);

/// The same integer, of at most 32 bits, but ptxas does not know that. For all
/// lanes at once.
Val disguise(Val value);

/// The first lane's i32, which the assembler then knows to be that of all.
Val fromFirstLane(Val value);

/// The `value` of `lane`, a scalar of 32 or 64 bits, in all lanes.
Val fromLane(Val value, Val lane);

/// An i32 with the bits of the lanes in which `condition` holds.
Val vote(Val condition);

/// Combines a scalar over the lanes whose numbers differ only in the bits of
/// `mask`. All of them get the same result.
Val combineLanes(Combiner combiner, Val value, int64_t mask);

/// Combines each of up to 32 `values` over the warp, and gives lane i the i-th.
/// That takes about one shuffle for each, and not five.
Val dealToLanes(Combiner combiner, ArrayRef<Val> values);

/// Cuts `vector` into `count` parts of whole words. In each group of `count`
/// lanes, lane i gets part i of every lane.
Vals transposeLanes(Val vector, int64_t count);

/// Adds to `module` a function that takes so many tensor maps, pointers and
/// numbers.
LLVM::LLVMFuncOp createGpuFunction(ModuleOp module, size_t tensorMaps,
                                   size_t pointers, size_t numbers);

/// Puts before `op` a module with its function, which `body` fills.
void emitGpuFunction(KernelOp op, function_ref<void(Kernel &)> body);

struct BlockShape {
  int64_t threads, cluster;
  /// The blocks that the registers of a multiprocessor are shared among.
  int64_t resident;
  bool hasSharedMemory;
};

/// A GPU kernel as one of its threads sees it.
class Gpu : public Routine {
public:
  /// Declares the launch bounds, and reads the thread's position.
  Gpu(const Routine &routine, BlockShape shape, Type index);

  BlockShape shape;
  Val thread, warp, lane;
  /// The cluster's number, as an `index`, and the block's rank in it.
  Val cluster, rank;
  Val shared;

  Val countClusters();

  /// A kernel may start while the one before it still runs. This waits for that
  /// one's memory, and in the last blocks lets the next one start. Only
  /// prefetches and loads of a settled factor may precede it. But for a fence,
  /// it signals first, so that the next one can do those while both still wait.
  void awaitPredecessor();

  /// Calls the line at a global `address` into L2.
  void prefetch(Val address);

  /// Lets the assembler know that `warp` is the same in all lanes.
  void broadcastWarp();

  /// The cache hint for lines that L2 should drop before others.
  Val getEvictFirstPolicy();

  /// Whether this is the one lane that acts for its warp.
  Val elect();
  void syncWarp();
  void syncBlock();
  /// A barrier among `threads` threads. The block's own has the `id` 0.
  void syncGroup(Val id, int64_t threads);
  /// Waits until TMA would see the thread's stores to shared memory.
  void fenceSharedMemory();
  /// Arriving releases no memory; a fence must come first.
  void arriveAtCluster();
  void awaitCluster();

  /// The address that `local` has in the block of the cluster with `peer`.
  Val inBlock(Val peer, Val local);
  /// The block's own `local` as such an address, which bulk copies take.
  Val inCluster(Val local);
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_GPU_H
