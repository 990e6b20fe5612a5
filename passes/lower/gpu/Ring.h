//===- Ring.h - The stages that TMA fills for wgmma -------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_GPU_RING_H
#define BMM_PASSES_LOWER_GPU_RING_H

#include "passes/lower/gpu/Barrier.h"
#include "passes/lower/gpu/TileOrder.h"

namespace mlir::bmm {

/// A place in the ring. `phase` flips on each lap.
struct Slot {
  Val stage, phase;
};

class Ring {
public:
  Ring(Gpu &gpu, const WgmmaLayout &layout);

  /// For all threads, before any other use. `warp` does the work.
  void setUp(Val warp);

  /// For one thread: loads the factors of all the block's jobs.
  void produce(TileOrder &order);

  /// For the block's first warps: calls the start of the first job's factors
  /// into L2. That is coherent, so the kernel before may still be writing them.
  void prefetch(const Job &job);

  /// For the consumers' warps.
  void await(Slot slot) { full(slot.stage).await(slot.phase); }
  void release(Val stage);

  Val getTile(Val stage, unsigned factor);
  Slot next(Slot slot) const;
  Slot skip(Slot slot, Val steps) const;

private:
  /// A stage's *full* barrier counts the bytes that have landed in it, and its
  /// *empty* barrier the warps, of all sharing blocks, that are done with it.
  Barrier full(Val stage);
  Barrier empty(Val stage) { return full(stage + schedule.stages); }

  /// Calls `body` on `count` slots, each once it is empty.
  Slot forEachEmpty(Slot start, Val count,
                    function_ref<void(Val step, Val stage)> body);

  /// Calls `body` on each box of a factor's tile, from its `row` on.
  void forEachBox(
      unsigned factor, const Coord &origin, Term row,
      function_ref<void(int64_t box, Val map, ValueRange coordinates)> body);

  void loadTile(unsigned factor, Val stage, const Coord &origin);

  Gpu &gpu;
  Kernel &kernel;
  Emitter &e;
  const Schedule &schedule;
  const WgmmaLayout &layout;
  /// The blocks that fill each other's stages.
  int64_t sharers;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_RING_H
