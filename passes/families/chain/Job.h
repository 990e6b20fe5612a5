//===- Job.h - The rows and keys that a block takes -------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CHAIN_JOB_H
#define BMM_PASSES_FAMILIES_CHAIN_JOB_H

#include "passes/families/chain/Layout.h"
#include "passes/families/chain/Scalars.h"
#include "passes/families/tiled/WarpTile.h"

namespace mlir::bmm {

/// The sums of a warp or, on `hopper`, of its warpgroup.
WarpTile getWarpTile(TileKernel &kernel, bool hopper,
                     const ChunkLayout &chunks);

/// One tile of rows, and at least one tile of keys.
struct ChainJob {
  /// For a whole warp: finds the keys that some row from `origin` on can see.
  /// See ChainLayout::endsFlush.
  static ChainJob plan(TileKernel &kernel, const Chain &chain, Coord origin,
                       bool endsFlush = false);

  /// `scores` of the keys from `key` on, with the weight 0 for those that their
  /// rows do not see. If the chain has a window, `bounds` has each row's first
  /// key and end.
  Vals hide(TileKernel &kernel, const Chain &chain, Vals scores, Val key,
            ArrayRef<Val> bounds, bool endsFlush = false) const;

  /// A job as `i32`s, and the reverse.
  Vals pack() const;
  static ChainJob unpack(TileKernel &kernel, const Chain &chain,
                         ArrayRef<Val> numbers);
  static int64_t countNumbers(const KernelTraits &traits) {
    return traits.batchRank + (traits.chain->hasWindow ? 6 : 3);
  }

  /// Along K it has the first key, which may be negative if tiles end flush.
  Coord origin;
  Val steps;
  /// The end of the keys that any row sees, but at least 1. It is not packed.
  Val end;
  /// Only with a window: the keys that all rows see, and whether all are solid.
  Val commonFirst, commonEnd, solid;
};

/// Blocks take jobs in waves. Where windows slant, jobs differ in length. They
/// are then sorted, within sections of the batch whose keys fit L2, by turns up
/// and down, and every other wave goes through the blocks backwards.
class ChainOrder {
public:
  /// A key and its values have `keyBytes`. A braid's job has all of a group.
  ChainOrder(TileKernel &kernel, int64_t keyBytes, int64_t resident);

  /// The block's jobs.
  Val count() const;
  Coord locate(Val turn) const;
  Val getGroup() const { return group; }

private:
  Val getPlace(Val turn) const;

  TileKernel &kernel;
  int64_t keyBytes, resident;
  Val group, tiles, batches;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CHAIN_JOB_H
