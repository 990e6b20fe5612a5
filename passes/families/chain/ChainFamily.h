//===- ChainFamily.h - What the families of chains share --------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CHAIN_CHAINFAMILY_H
#define BMM_PASSES_FAMILIES_CHAIN_CHAINFAMILY_H

#include "passes/families/Costs.h"
#include "passes/families/chain/Layout.h"

namespace mlir::bmm {

class TileKernel;
class Val;
struct Coord;

/// Has all warps start to fill `to` from `at` on, with keys up to `end`. What
/// lies past the end of the loop that its product sums is zero, or is a key
/// that is read anyway.
void fill(TileKernel &kernel, const ChainLayout::Tile &tile, Val to,
          const Coord &at, Val end);

void emitWgmmaChain(TileKernel &kernel, const ChainLayout &layout);
void emitMmaChain(TileKernel &kernel, const ChainLayout &layout);

/// The rules of all kernels that stream keys, of those by wgmma, and of those
/// by mma.sync.
Objection checkChainTile(const KernelTraits &traits, const Schedule &schedule);
Objection checkWarpgroups(const Schedule &schedule);
Objection checkWarps(const Schedule &schedule);

/// The steps of a job, in the mean and at most, and the waves in which so many
/// `jobs` pass through so many `slots`.
struct ChainWaves {
  ChainWaves(const Workload &, const MNK &tile, int64_t jobs, int64_t slots);

  double getClocks(double step, double job) const {
    return std::max(waves * (steps * step + job), longest * step + job);
  }

  double steps, longest, waves;
};

/// A tile's M is its rows, its N all columns of the result, and its K the keys
/// of one step.
class ChainFamily : public KernelFamily {
protected:
  ChainFamily()
      : KernelFamily({.tiles = true, .tensorCores = true, .chains = true}) {}

  /// What a multiprocessor spends, in clocks.
  struct Costs {
    /// On a step and on a job of each of so many resident blocks.
    double step, job;
  };

  virtual Objection checkShape(const Schedule &schedule) const = 0;
  virtual Costs getCosts(const Workload &, const Schedule &,
                         const ChainLayout &, int64_t blocks,
                         const Target &) const = 0;

  /// The instructions that a warp spends on 16 rows of a step.
  static double countInstructions(const Workload &, const Schedule &);

private:
  Objection checkSchedule(const KernelTraits &, const Schedule &,
                          const Target &) const override;
  Footprint getFootprint(const KernelTraits &traits,
                         const Schedule &schedule) const override {
    return ChainLayout(traits, schedule);
  }
  double estimate(const Workload &, const Schedule &,
                  const Target &) const override;
  LaunchShape getLaunchShape(const Problem &, const Schedule &,
                             const Target &) const override;
  void emit(KernelOp op) const override;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CHAIN_CHAINFAMILY_H
