//===- Job.h - The rows and keys that a block takes -------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CHAIN_JOB_H
#define BMM_PASSES_FAMILIES_CHAIN_JOB_H

#include "passes/families/chain/Layout.h"
#include "passes/families/chain/Scalars.h"

namespace mlir::bmm {

/// One tile of rows, and at least one tile of keys.
struct ChainJob {
  /// For a whole warp: finds the keys that some row from `origin` on can see.
  static ChainJob plan(TileKernel &kernel, const ChainLayout &layout,
                       const Chain &chain, Coord origin);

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
  ChainOrder(TileKernel &kernel, const ChainLayout &layout);

  /// The block's jobs.
  Val count() const;
  Coord locate(Val turn) const;

private:
  Val getPlace(Val turn) const;

  TileKernel &kernel;
  const ChainLayout &layout;
  Val tiles, batches;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CHAIN_JOB_H
