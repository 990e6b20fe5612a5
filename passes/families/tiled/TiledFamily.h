//===- TiledFamily.h - What the families with tiles share -------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_TILEDFAMILY_H
#define BMM_PASSES_FAMILIES_TILED_TILEDFAMILY_H

#include "passes/families/Costs.h"
#include "passes/families/tiled/Layouts.h"

namespace mlir::bmm {

/// A block multiplies stages of shared memory, for one tile of the output at a
/// time.
class TiledFamily : public KernelFamily {
protected:
  explicit TiledFamily(bool tensorCores, bool hopper = false)
      : KernelFamily({.tiles = true,
                      .tensorCores = tensorCores,
                      .sharesSums = true,
                      .reducesRuns = hopper,
                      .groups = true,
                      .gathers = hopper}) {}

  LaunchShape getLaunchShape(const Problem &problem, const Schedule &schedule,
                             const Target &target) const override;

  /// Whether a block that sums over `depth` takes long beside its launch.
  virtual bool isLong(const Schedule &schedule, int64_t depth,
                      const Target &target) const;
};

/// The time that a tiled kernel's traffic takes in DRAM and L2.
double getMemoryTime(const Workload &work, const Schedule &schedule,
                     const Target &target);

/// The clocks that the blocks of a cluster take to add up their sums.
double getExchangeClocks(const Workload &work, const Schedule &schedule);

/// The clocks that a warp on tensor cores takes to finish its sums.
double getChunkClocks(const Workload &work, const ChunkLayout &chunks,
                      int64_t accumulators);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_TILEDFAMILY_H
