//===- Barrier.h - Barriers in shared memory --------------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_GPU_BARRIER_H
#define BMM_PASSES_LOWER_GPU_BARRIER_H

#include "passes/lower/gpu/Gpu.h"

namespace mlir::bmm {

/// An mbarrier. A phase ends once all its arrivals are in, and all the bytes
/// that they expect. Phases count 0, 1, 0, ...
struct Barrier {
  Gpu &gpu;
  Val address;

  /// Other blocks, and TMA, may use it after `publish` and a barrier.
  void initialize(int64_t arrivals) const;
  static void publish(Gpu &gpu);

  void arrive() const;
  void arriveExpecting(Term bytes) const;
  void await(Term phase) const;

  /// The same barrier in the block of the cluster with the rank `peer`.
  Barrier inBlock(Val peer) const { return {gpu, gpu.inBlock(peer, address)}; }

  /// Starts to copy `bytes` from global to shared memory, and counts them. L2
  /// drops them before others. All three are multiples of 16.
  void fetch(Val to, Val from, Val bytes) const;

  /// Stores an f32 or f64 at `to`, in this barrier's block, and counts its
  /// bytes. The sender may exit at once.
  void send(Val to, Val value) const;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_BARRIER_H
