//===- Relay.h - Handing unfinished sums to the next block ------*- C++ -*-===//
//
// Under stream_k a tile may be begun by one block and finished by the next. The
// second goes on from the first's sums, so the result has the bits that a
// single block would give. Each warp has a flag, and waits only for its twin in
// a block that was started earlier.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_TILED_RELAY_H
#define BMM_PASSES_FAMILIES_TILED_RELAY_H

#include "passes/families/tiled/TileOrder.h"

namespace mlir::bmm {

/// The sums that a warp starts a job from.
Val resumeSums(TileKernel &kernel, const Job &job, tile::FragmentType type);

/// Calls `finish` if the job completes its tile, and else passes `sums` on.
void finishOrSuspend(TileKernel &kernel, const Job &job, Val sums,
                     function_ref<void()> finish);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_RELAY_H
