//===- Family.cpp - Rules and candidates of the row family ----------------===//

#include "passes/families/Families.h"
#include "passes/families/row/Layout.h"
#include "passes/families/row/Row.h"
#include "passes/lower/Summation.h"
#include "passes/lower/gpu/Gpu.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class RowFamily : public KernelFamily {
public:
  RowFamily() : KernelFamily({.reducesRows = true, .reducesRuns = true}) {}

private:
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!traits.rowwise)
      return "row needs a bmm.across and no product";
    if (traits.countFolds() && !target.isGpu())
      return "only a GPU's row has folds";
    return std::nullopt;
  }

  Objection checkSchedule(const KernelTraits &traits, const Schedule &schedule,
                          const Target &target) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers,
              &cluster = schedule.cluster;
    if (schedule.pingpong || schedule.swap ||
        schedule.stages * cluster.m * cluster.k * tile.k * workers.k != 1 ||
        (target.isGpu() && (traits.countFolds() ? tile.m % workers.m != 0
                                                : tile.m != workers.m)) ||
        tile.n % workers.n || tile.n > 64 * workers.n)
      return "a row tile has one row for each of workers' M, or with folds "
             "several, and up to 64 elements for each of their N";
    if (!target.isGpu())
      return workers.volume() == 1 && std::min(tile.m, tile.n) == 1 &&
                     llvm::isPowerOf2_64(tile.volume()) && tile.m <= 64
                 ? Objection()
                 : "on the cpu, a row tile is a power of two up to 64 along M "
                   "or N, with no workers";
    RowLayout layout(traits, schedule);
    if (cluster.n > 1 && layout.warpsPerRow == 1)
      return "a cluster shares a row only if each block has several warps on "
             "it";
    if ((traits.countFolds() || traits.within) &&
        (!layout.oneStep || layout.columns))
      return "folds and runs need a row that is contiguous, and held whole";
    if (traits.countFolds() && cluster.n > 1)
      return "a row with folds has no cluster";
    if (traits.within % layout.run ||
        traits.within > layout.run * std::min(workers.n, kWarpSize))
      return "a run must lie in the vectors of one warp";
    if (!llvm::isPowerOf2_64(layout.threads) || layout.threads < kWarpSize ||
        layout.threads > 1024)
      return "row's workers must be a power of two from 32 to 1024";
    if (layout.elements > 1 &&
        layout.registers >
            std::min<int64_t>(kRegisterFile / layout.threads, 224))
      return "a thread would hold more of its row than it has registers for";
    return std::nullopt;
  }

  Footprint getFootprint(const KernelTraits &traits,
                         const Schedule &schedule) const override {
    return RowLayout(traits, schedule);
  }

  int64_t getFoldSpan(const KernelTraits &, const Schedule &schedule,
                      FoldAttr fold) const override {
    return fold.getRows() ? schedule.tile.m : 0;
  }

  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    if (!target.isGpu()) {
      int64_t lanes = target.isa->vectorBytes / 4;
      for (int64_t width : {lanes, 2 * lanes})
        yield({Family::Row, {1, width, 1}});
      for (int64_t height : {lanes / 2, lanes, 2 * lanes, 4 * lanes})
        if (height < 2 * work.m && (height >= lanes || work.m <= height))
          yield({Family::Row, {height, 1, 1}});
      return;
    }
    RowOperands operands(work);
    int64_t vector = operands.vector;
    for (int64_t threads = 1; threads <= 1024; threads *= 2) {
      llvm::SmallSetVector<int64_t, 16> counts(
          llvm::from_range, ArrayRef<int64_t>{1, 4, 8, 16, 24, 32, 40, 48});
      // The fewest that take the row in one step.
      counts.insert(std::clamp<int64_t>(
          ceilDiv(work.n, threads * vector) * vector, 1, 48));
      for (int64_t elements : counts) {
        int64_t rows = std::max<int64_t>(128 / threads, 1),
                length = threads * elements;
        Schedule schedule{Family::Row, {rows, length, 1}, {rows, threads, 1}};
        if (work.countFolds()) {
          if (length >= work.n && length < 2 * work.n)
            enumerateTurns(work, schedule, target, yield);
          continue;
        }
        if (length < 2 * work.n)
          yield(schedule);
        // As many blocks as take the row in one step.
        schedule.cluster.n =
            std::min(ceilDiv(work.n + work.skew - 1, length), kMaxCluster);
        if (schedule.cluster.n > 1 && threads >= 128 && elements % 8 == 0)
          yield(schedule);
      }
    }
    if (operands.across)
      enumerateColumns(work, vector, yield);
  }

  /// The fewer blocks, the fewer parts of a fold. So all run at once if they
  /// may.
  static void enumerateTurns(const Workload &work, Schedule schedule,
                             const Target &target,
                             function_ref<void(Schedule)> yield) {
    // A thread adds its rows plainly. Those of 16 bits leave bits to spare.
    int64_t mostTurns = kTermsPerBlock * (RowOperands(work).bytes > 2 ? 1 : 8);
    for (MNK &workers = schedule.workers; workers.volume() <= 1024;
         workers.m *= 2) {
      int64_t slots = target.cores * RowLayout(work, schedule).blocksPerCore,
              parts = std::max<int64_t>(slots / work.batch, 1);
      schedule.tile.m =
          std::min(ceilDiv(work.m, parts * workers.m), mostTurns) * workers.m;
      yield(schedule);
    }
  }

  /// Larger blocks than the others, to have both many rows and all of each.
  static void enumerateColumns(const Workload &work, int64_t vector,
                               function_ref<void(Schedule)> yield) {
    for (int64_t rows : {8, 16, 32, 64})
      for (int64_t block : {256, 512, 1024}) {
        int64_t threads = block / rows,
                elements = std::min<int64_t>(ceilDiv(work.n, threads * vector) *
                                                 vector,
                                             block == 1024 ? 32 : 64);
        if (threads < work.n)
          yield(
              {Family::Row, {rows, threads * elements, 1}, {rows, threads, 1}});
      }
  }

  int64_t countBlocks(const Workload &work,
                      const Schedule &schedule) const override {
    if (work.countFolds())
      return work.batch * ceilDiv(work.m, schedule.tile.m);
    return ceilDiv(work.batch * work.m, schedule.tile.m) * schedule.cluster.n;
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    return target.isGpu() ? estimateGpuRows(work, schedule,
                                            countBlocks(work, schedule), target)
                          : estimateHostRows(work, schedule.tile, target);
  }

  LaunchShape getLaunchShape(const Problem &problem, const Schedule &schedule,
                             const Target &target) const override {
    constexpr int64_t kElementsPerHostThread = 1 << 15;
    ArrayRef<AffineExpr> sizes = problem.sizes;
    MLIRContext *context = problem.getContext();
    AffineExpr tiles = getVolume(sizes.drop_back(3), context) *
                       along(sizes, Axis::M).ceilDiv(schedule.tile.m);
    if (KernelTraits traits(problem); target.isGpu())
      return {traits.countFolds() ? tiles
                                  : getVolume(sizes.drop_back(2), context)
                                            .ceilDiv(schedule.tile.m) *
                                        schedule.cluster.n,
              getFootprint(traits, schedule)};
    return {
        tiles,
        {ceilDiv(getNominal(getVolume(sizes, context)), kElementsPerHostThread),
         kRowScratchBytes}};
  }

  void specialize(KernelOp kernel, const Problem &problem) const override {
    RowLayout layout(KernelTraits(problem), kernel.getSchedule().getValue());
    kernel.setOneStep(layout.oneStep);
    kernel.setSkew(layout.skewed ? layout.run : 1);
    kernel.setAtLeast(layout.wholeRuns * layout.pitch);
  }

  void emit(KernelOp kernel) const override {
    if (Target::get(kernel.getTarget()).isGpu())
      emitGpuFunction(kernel, [](Kernel &own) {
        RowLayout(own.traits, own.schedule).columns
            ? emitGpuColumns(own)
            : emitGpuRows(own, own.index(0));
      });
    else
      emitHostFunction(kernel, emitHostRows);
  }

  /// Longer rows have no registers to spare for a convoy's table.
  bool joinsConvoys(const KernelTraits &traits,
                    const Schedule &schedule) const override {
    constexpr int64_t kMostElements = 8, kMostThreads = 256;
    RowLayout layout(traits, schedule);
    return layout.oneStep && !layout.columns && !traits.countFolds() &&
           schedule.cluster.n == 1 && layout.threads <= kMostThreads &&
           schedule.tile.n <= kMostElements * schedule.workers.n;
  }

  void emitInConvoy(Kernel &kernel, const Val &firstBlock) const override {
    emitGpuRows(kernel, firstBlock);
  }
};
} // namespace

const KernelFamily &bmm::getRowFamily() {
  static const RowFamily family;
  return family;
}
