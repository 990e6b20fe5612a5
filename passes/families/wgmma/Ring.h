//===- Ring.h - The stages that TMA fills for wgmma -------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_WGMMA_RING_H
#define BMM_PASSES_FAMILIES_WGMMA_RING_H

#include "passes/families/tiled/TileOrder.h"
#include "passes/families/wgmma/Layout.h"

namespace mlir::bmm {

/// A stage has a tile of each factor, in which its siblings lie side by side.
class Ring {
public:
  /// Declares the ring, and has `warp` set it up for all.
  Ring(TileKernel &kernel, const WgmmaLayout &layout, int64_t warp);

  /// For the producer: loads the factors of all the block's jobs.
  void produce(TileOrder &order);

  /// For the block's first warps: calls the start of the first job's factors
  /// into L2. That is coherent, so the kernel before may still be writing them.
  void prefetch(const Job &job);

  Val getFirst() {
    return e.emit<tile::SlotOp>(e.getType<tile::SlotType>(schedule.stages));
  }
  /// The next slot, or the one so many `steps` on.
  Val advance(Val slot, Value steps = {}) {
    return e.emit<tile::AdvanceOp>(slot, steps);
  }

  /// For the consumers' warps. The first gives the lhs and the rhs.
  Vals await(Val slot);
  void release(Val slot) { kernel.create<tile::ReleaseOp>(ring, slot); }

private:
  Type getTileType(unsigned factor) const;
  /// Those of the first box of a factor's tile, from its `line` on.
  SmallVector<Value> getCoordinates(unsigned factor, const Job &job, Val step,
                                    Term line);
  void load(unsigned factor, Val to, Val full, const Job &job, Val step);
  /// Fills the ring with a settled factor's first tiles. Returns how many.
  Val loadAhead(const Job &job);
  void loadAll(TileOrder &order);
  /// The loader of a job's rows of the factor that is gathered.
  Val planGather(const Job &job);

  TileKernel &kernel;
  Emitter &e;
  const Schedule &schedule;
  const WgmmaLayout &layout;
  /// The blocks that fill each other's stages.
  int64_t sharers;
  /// The one that uses TMA.
  int64_t warp;
  Val ring;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_WGMMA_RING_H
