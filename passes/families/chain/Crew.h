//===- Crew.h - The producer and the warpgroups of a block ------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CHAIN_CREW_H
#define BMM_PASSES_FAMILIES_CHAIN_CREW_H

#include "passes/families/chain/Job.h"

namespace mlir::bmm {

/// What chains and braids on Hopper have in common: the first `warps` multiply,
/// and the next one fills their rings.
class Crew {
protected:
  using Tile = ChainLayout::Tile;

  Crew(TileKernel &kernel, int64_t warps, int64_t barrierOffset)
      : kernel(kernel), e(kernel.e), chain(*Chain::match(*kernel.op.getBody())),
        warps(warps), barrierOffset(barrierOffset) {}

  /// A ring of `tiles`, and then of `more`.
  Val declare(ArrayRef<Tile> tiles, int64_t stages, int64_t offset,
              ArrayRef<Type> more = {}, int64_t writers = 1);
  /// The tile that describes a job.
  Type getJobType() const;
  /// Readies the rings, and gives each role its code and registers.
  void start(const RoleRegisters &registers, function_ref<void()> consume,
             function_ref<void()> produce);

  Val getFirst(int64_t stages) {
    return e.emit<tile::SlotOp>(e.getType<tile::SlotType>(stages));
  }
  Val advance(Val slot, Value steps = {}) {
    return e.emit<tile::AdvanceOp>(slot, steps);
  }

  /// For one thread: fills the first of a `stage`, whose barrier is `full`,
  /// with the `tiles` that start `at`.
  void load(Val full, ArrayRef<Val> stage, ArrayRef<Tile> tiles,
            const Coord &at, bool once = false);
  /// The same for a slot, whose last tile is that of a `job` if there is one.
  void load(Val ring, Val slot, ArrayRef<Tile> tiles, const Coord &at,
            const ChainJob *job = nullptr);
  ChainJob readJob(Val tile);

  /// In ping-pong, each warpgroup has a numbered barrier, at which the one
  /// before hands over.
  void takeTurn();
  void passTurn();

  TileKernel &kernel;
  Emitter &e;
  Chain chain;

private:
  int64_t warps, barrierOffset;
  Vals rings;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CHAIN_CREW_H
