//===- Family.cpp - Rules of the scatter family ---------------------------===//

#include "passes/families/Costs.h"
#include "passes/families/Families.h"
#include "passes/families/scatter/Choice.h"
#include "passes/families/scatter/Scatter.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class ScatterFamily : public KernelFamily {
public:
  ScatterFamily() : KernelFamily({.updatesTables = true}) {}

private:
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!traits.updates || !traits.factors.empty())
      return "scatter needs a bmm.update, and no product";
    if (traits.updates->afresh && !target.isGpu())
      return "only a GPU starts a table afresh";
    return std::nullopt;
  }

  Objection checkSchedule(const KernelTraits &traits, const Schedule &schedule,
                          const Target &target) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    const Updates &updates = *traits.updates;
    if (schedule.pingpong || schedule.swap || schedule.pack != Repack::None ||
        schedule.stages > (sumsRows(schedule) ? 4 : 1) ||
        workers.n > (sumsRows(schedule) ? kMostOwners : 1) ||
        schedule.cluster.volume() * schedule.block.m * schedule.block.k != 1)
      return "scatter has only a tile, workers' M and K, a "
             "block's N, and if a block sums rows, workers' N and up to 4 "
             "stages";
    if (ownsByBlock(schedule) &&
        !(updates.ofList && target.isGpu() &&
          (sumsRows(schedule)
               ? updates.adds || updates.afresh
               : !updates.adds && workers.m == LastWriteLayout::kWarps)))
      return "scatter's workers' M is 1, or if a GPU updates whole rows, 8 to "
             "add or to start afresh, and 16 to replace";
    if (roundsOnce(traits) && !sumsRows(schedule))
      return "a sum of 16-bit rows that starts afresh needs workers' M of 8";
    if (tile.m > 1 && !(updates.afresh && lanesShareRows(schedule) &&
                        !ownsByBlock(schedule) && kWarpSize % tile.m == 0))
      return "a scatter tile's M is 1, or divides 32 if a warp's lanes share "
             "rows that start afresh";
    if (!llvm::isPowerOf2_64(tile.n) || tile.n > 16)
      return "a scatter tile's N is a power of two up to 16";
    if (tile.k > (target.isGpu() ? 8 : 1) &&
        !(target.isGpu() && lanesShareUpdates(schedule) &&
          !ownsByBlock(schedule)))
      return "a scatter tile's K is 1 or, on a GPU, up to 8, or 32 if warps "
             "are owners";
    if (!llvm::isPowerOf2_64(workers.k) || workers.k > kMostOwners)
      return "scatter's owners are a power of two up to 4096";
    if (!updates.ofRows && (workers.k > 1 || lanesShareUpdates(schedule)) &&
        (tile.n > 1 || tile.k == 1))
      return "if the indices change along N, scatter's owners need a tile "
             "whose N is 1 and whose K is more";
    if (!target.isGpu() && schedule.block.n % tile.n)
      return "a scatter block's N is a multiple of the tile's";
    return std::nullopt;
  }

  Footprint getFootprint(const KernelTraits &,
                         const Schedule &schedule) const override {
    if (!ownsByBlock(schedule))
      return {countScatterThreads(schedule)};
    if (sumsRows(schedule))
      return {RowSumLayout::kWarps * kWarpSize, RowSumLayout::kBytes};
    return {LastWriteLayout::kWarps * kWarpSize, LastWriteLayout::kBytes};
  }

  /// No other family competes, so there is one candidate.
  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    yield(target.isGpu() ? chooseGpuScatter(work, target)
                         : chooseHostScatter(work, target));
  }

  double estimate(const Workload &work, const Schedule &,
                  const Target &target) const override {
    return getDramTime(target, work.inputBytes + work.outputBytes);
  }

  LaunchShape getLaunchShape(const Problem &problem, const Schedule &schedule,
                             const Target &target) const override {
    int64_t owners = schedule.workers.k,
            lanes = ownsByWarp(schedule) ? kWarpSize : 1;
    if (ownsByBlock(schedule))
      return {getAffineConstantExpr(owners * schedule.workers.n,
                                    problem.getContext()),
              getFootprint(KernelTraits(problem), schedule)};
    if (target.isGpu())
      return {(countTiles(problem, 1,
                          countRunsOfOwner(schedule) * schedule.tile.n) *
               owners)
                  .ceilDiv(countScatterThreads(schedule) / lanes),
              {countScatterThreads(schedule)}};
    return {countTiles(problem, 1, schedule.block.n) * owners,
            {ceilDiv(getNominal(getVolume(problem.sizes, problem.getContext())),
                     kElementsPerThread)}};
  }

  /// The number of a thread or of a warp counts the owners too, and their last
  /// turn overshoots the rows.
  void specialize(KernelOp kernel, const Problem &problem) const override {
    std::optional<int64_t> columns = getBound(countTiles(problem, 1, 1)),
                           rows =
                               getBound(getVolume(problem.outputs[0].tableSizes,
                                                  problem.getContext()));
    if (!columns || *columns * kernel.getSchedule().getWorkers().k > 1 << 30 ||
        rows > 1 << 30)
      kernel.setIndexType(IntegerType::get(kernel.getContext(), 64));
  }

  void emit(KernelOp kernel) const override {
    if (Target::get(kernel.getTarget()).isGpu())
      emitGpuFunction(kernel,
                      [](Kernel &own) { emitGpuScatter(own, own.index(0)); });
    else
      emitHostFunction(kernel, emitHostScatter);
  }

  bool joinsConvoys(const KernelTraits &,
                    const Schedule &schedule) const override {
    return writesOnce(schedule);
  }

  void emitInConvoy(Kernel &kernel, const Val &firstBlock) const override {
    emitGpuScatter(kernel, firstBlock);
  }
};
} // namespace

const KernelFamily &bmm::getScatterFamily() {
  static const ScatterFamily family;
  return family;
}
