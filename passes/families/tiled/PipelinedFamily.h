//===- PipelinedFamily.h - What mma and simt share --------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_PIPELINEDFAMILY_H
#define BMM_PASSES_FAMILIES_TILED_PIPELINEDFAMILY_H

#include "passes/families/tiled/Pipeline.h"
#include "passes/families/tiled/TiledFamily.h"

namespace mlir::bmm {

/// A block computes one tile, from a ring of stages that all its threads fill.
class PipelinedFamily : public TiledFamily {
protected:
  using TiledFamily::TiledFamily;

  /// In clocks, but for the last.
  struct Costs {
    /// For a multiprocessor to multiply one stage, and for a warp to finish its
    /// sums.
    double multiply, finish;
    /// For each block, whatever it does.
    double block;
    /// How much a step takes longer with only four warps on a multiprocessor.
    double fewWarps;
  };

  virtual Objection checkShape(const Schedule &schedule) const = 0;
  virtual Costs getCosts(const Workload &, const Schedule &,
                         const PipelineLayout &, const Target &) const = 0;
  virtual WarpTile getWarpTile(TileKernel &, const PipelineLayout &) const = 0;

  PipelineLayout getLayout(const KernelTraits &traits,
                           const Schedule &schedule) const {
    return {traits, schedule, abilities.tensorCores};
  }

  /// Yields those of `schedules` whose tile is not mostly padding. The first is
  /// the smallest, and always serves.
  static void yieldFitting(const Workload &work, ArrayRef<Schedule> schedules,
                           function_ref<void(Schedule)> yield);

private:
  Objection checkSchedule(const KernelTraits &, const Schedule &,
                          const Target &) const override;
  Footprint getFootprint(const KernelTraits &traits,
                         const Schedule &schedule) const override {
    return getLayout(traits, schedule);
  }
  std::optional<int64_t> countPersistentBlocks(const KernelTraits &,
                                               const Schedule &,
                                               const Target &) const override;
  double estimate(const Workload &, const Schedule &,
                  const Target &) const override;
  void emit(KernelOp op) const override;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_PIPELINEDFAMILY_H
