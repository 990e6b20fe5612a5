//===- Family.cpp - Rules and choice of the scatter family ----------------===//

#include "passes/families/Costs.h"
#include "passes/families/Families.h"
#include "passes/families/scatter/Scatter.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

/// For each thread of a CPU.
constexpr int64_t kElementsPerThread = 1 << 15;

namespace {
class ScatterFamily : public KernelFamily {
public:
  ScatterFamily() : KernelFamily({.updatesTables = true}) {}

private:
  Objection checkProblem(const KernelTraits &traits,
                         const Target &) const override {
    if (!traits.updates || !traits.factors.empty())
      return "scatter needs a bmm.update, and no product";
    return std::nullopt;
  }

  Objection checkSchedule(const KernelTraits &traits, const Schedule &schedule,
                          const Target &target) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (schedule.pingpong || schedule.swap || schedule.pack != Repack::None ||
        schedule.stages >
            (ownsByBlock(schedule) && sumsRows(*traits.updates) ? 4 : 1) ||
        schedule.cluster.volume() * tile.m * workers.n * schedule.block.m *
                schedule.block.k !=
            1)
      return "scatter has only a tile's N and K, workers' M and K, a "
             "block's N, and up to 4 stages if a block sums rows";
    if (ownsByBlock(schedule)
            ? workers.m * kWarpSize != getFootprint(traits, schedule).threads ||
                  !traits.updates->ofList || !target.isGpu()
            : traits.updates->afresh)
      return "scatter's workers' M is 1, or if a GPU updates whole rows, 8 to "
             "add and 16 to replace; and 8 if it starts afresh";
    if (!llvm::isPowerOf2_64(tile.n) || tile.n > 16)
      return "a scatter tile's N is a power of two up to 16";
    if (tile.k > 1 &&
        (!target.isGpu() ||
         (workers.k > 1 && !ownsByBlock(schedule) ? tile.k != kWarpSize
                                                  : tile.k > 8)))
      return "a scatter tile's K is 1 or, on a GPU, 32 if warps are "
             "owners and else up to 8";
    if (!llvm::isPowerOf2_64(workers.k) || workers.k > 1024 ||
        (workers.k > 1 && !traits.updates->ofRows))
      return "scatter's owners are a power of two up to 1024, and 1 if the "
             "indices change along N";
    if (!target.isGpu() && schedule.block.n % tile.n)
      return "a scatter block's N is a multiple of the tile's";
    return std::nullopt;
  }

  Footprint getFootprint(const KernelTraits &traits,
                         const Schedule &schedule) const override {
    if (!ownsByBlock(schedule))
      return {countScatterThreads(schedule)};
    if (sumsRows(*traits.updates))
      return {RowSumLayout::kWarps * kWarpSize, RowSumLayout::kBytes};
    return {LastWriteLayout::kWarps * kWarpSize, LastWriteLayout::kBytes};
  }

  /// No other family competes, so there is one candidate.
  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    const OperandTraits &table = work.outputs[0];
    bool rows = work.updates->ofRows, contiguous = table.unit == Axis::N;
    Schedule schedule{Family::Scatter};
    int64_t &run = schedule.tile.n, &owners = schedule.workers.k;
    if (target.isGpu()) {
      run = rows && contiguous ? table.vector : 1;
      bool isLongList = work.updates->ofList && work.k > 1024,
           isShort = work.n < 4 * run;
      if (work.updates->afresh ||
          (isLongList && work.updates->adds && work.n >= kWarpSize)) {
        while (run > 1 && run * kWarpSize >= 2 * work.n)
          run /= 2;
        // A warp looks for a row's updates once for all its runs.
        schedule.stages = std::clamp<int64_t>(work.n / (run * kWarpSize), 1, 4);
        schedule.tile.k = schedule.stages > 2 ? 2 : 4;
        schedule.workers.m = RowSumLayout::kWarps;
        // Each block reads all indices.
        owners = int64_t(llvm::bit_floor(uint64_t(std::min<int64_t>(
            (work.k > 8192 && work.n >= kWarpSize ? 2 : 4) * target.cores,
            1024))));
        return yield(schedule);
      }
      if (auto blocks = int64_t(llvm::bit_floor(uint64_t(target.cores)));
          isLongList && !work.updates->adds && isShort &&
          work.tableRows <= blocks * LastWriteLayout::kRows) {
        schedule.tile.k = 8;
        schedule.workers.m = LastWriteLayout::kWarps;
        owners = std::min<int64_t>(blocks, 1024);
        return yield(schedule);
      }
      // An owner should have a few updates, and the GPU room for all owners.
      int64_t warps = work.countTiles(1, isShort ? run : kWarpSize * run);
      while (rows && 16 * owners <= work.k && owners < 512 &&
             8 * owners * warps <= 64 * target.cores)
        owners *= 8;
      schedule.tile.k = owners > 1   ? (isShort ? kWarpSize : 1)
                        : work.k > 1 ? 4
                                     : 1;
      return yield(schedule);
    }
    run = rows && contiguous && work.n > 2 ? target.isa->vectorBytes / 4 : 1;
    schedule.block.n = contiguous ? 1024 : 1;
    if (rows && work.n >= 64 && work.n * work.k >= 4 * kElementsPerThread &&
        work.countTiles(1, schedule.block.n) < target.cores)
      owners = 16;
    yield(schedule);
  }

  double estimate(const Workload &work, const Schedule &,
                  const Target &target) const override {
    return getDramTime(target, work.inputBytes + work.outputBytes);
  }

  LaunchShape getLaunchShape(const Problem &problem, const Schedule &schedule,
                             const Target &target) const override {
    int64_t owners = schedule.workers.k, lanes = owners > 1 ? kWarpSize : 1;
    if (ownsByBlock(schedule))
      return {getAffineConstantExpr(owners, problem.getContext()),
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

  /// The number of a thread or of a warp counts the owners too.
  void specialize(KernelOp kernel, const Problem &problem) const override {
    std::optional<int64_t> columns = getBound(countTiles(problem, 1, 1));
    if (!columns || *columns * kernel.getSchedule().getWorkers().k > 1 << 30)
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
