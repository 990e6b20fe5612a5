//===- Relay.h - Handing unfinished sums to the next block ------*- C++ -*-===//
//
// Under stream_k a tile may be begun by one block and finished by the next. The
// second goes on from the first's sums, so the result has the bits that a
// single block would give. Each warp has a flag, and waits only for its twin in
// a block that was started earlier.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_GPU_RELAY_H
#define BMM_PASSES_LOWER_GPU_RELAY_H

#include "passes/lower/gpu/TileOrder.h"

namespace mlir::bmm {

class Relay {
public:
  Relay(Gpu &gpu, const Footprint &footprint)
      : gpu(gpu), footprint(footprint) {}

  /// The scalars that a thread's sums start from.
  Vals begin(const Job &job);
  /// Calls `finish` if the job completes its tile, and else passes `sums` on.
  void end(const Job &job, ArrayRef<Val> sums, function_ref<void()> finish);

private:
  /// Of the block `back` clusters before this one.
  Val getFlag(int64_t back);
  Val getVector(int64_t back, int64_t first);
  Val getBlock(int64_t back);
  int64_t getWidth() const;

  Gpu &gpu;
  const Footprint &footprint;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_RELAY_H
