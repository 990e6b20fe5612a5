//===- BraidFamily.h - What the families of braids share --------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_BRAID_BRAIDFAMILY_H
#define BMM_PASSES_FAMILIES_BRAID_BRAIDFAMILY_H

#include "passes/families/braid/Layout.h"
#include "passes/families/chain/ChainFamily.h"

namespace mlir::bmm {

void emitWgmmaBraid(TileKernel &kernel, const BraidLayout &layout);
void emitMmaBraid(TileKernel &kernel, const BraidLayout &layout);

/// A schedule's fields mean what they do for a chain.
class BraidFamily : public KernelFamily {
protected:
  BraidFamily()
      : KernelFamily({.tiles = true,
                      .tensorCores = true,
                      .chains = true,
                      .braids = true}) {}

  /// What a multiprocessor spends, in clocks.
  struct Costs {
    /// On a step, a member of a group and a result, of each of so many resident
    /// blocks.
    double step, member, result;
  };

  virtual Objection checkShape(const Schedule &schedule) const = 0;
  virtual Costs getCosts(const Workload &, const Schedule &,
                         const BraidLayout &, int64_t blocks,
                         const Target &) const = 0;

  /// The instructions that a warp spends on 16 rows of a step.
  static double countInstructions(const Workload &, const Schedule &);

private:
  Objection checkSchedule(const KernelTraits &, const Schedule &,
                          const Target &) const override;
  Footprint getFootprint(const KernelTraits &traits,
                         const Schedule &schedule) const override {
    return BraidLayout(traits, schedule);
  }
  int64_t getFoldSpan(const KernelTraits &, const Schedule &,
                      FoldAttr fold) const override {
    return fold.getRows() ? ChunkLayout::kRows : 0;
  }
  int64_t countBlocks(const Workload &work,
                      const Schedule &schedule) const override {
    return work.countTiles(schedule.tile.m, schedule.tile.n) / work.group;
  }
  double estimate(const Workload &, const Schedule &,
                  const Target &) const override;
  LaunchShape getLaunchShape(const Problem &, const Schedule &,
                             const Target &) const override;
  void emit(KernelOp op) const override;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_BRAID_BRAIDFAMILY_H
