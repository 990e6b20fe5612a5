//===- PipelinedFamily.cpp - What mma and simt share ----------------------===//

#include "passes/families/tiled/PipelinedFamily.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/tiled/PipelineWeights.inc"

Objection PipelinedFamily::checkSchedule(const KernelTraits &traits,
                                         const Schedule &schedule,
                                         const Target &) const {
  const MNK &tile = schedule.tile, &workers = schedule.workers;
  if (schedule.pingpong || schedule.cluster.m * schedule.cluster.n > 1)
    return "only wgmma has pingpong, and clusters that share operands";
  if (schedule.stages < 2 || schedule.stages > 8)
    return "the number of stages must be from 2 to 8";
  if (workers.k != 1 || !llvm::isPowerOf2_64(tile.k) ||
      !llvm::isPowerOf2_64(workers.volume()) || tile.k > 128)
    return "workers must be powers of two with a K of 1, and the tile's K "
           "one of at most 128";
  if (Objection objection = checkShape(schedule))
    return objection;
  PipelineLayout layout = getLayout(traits, schedule);
  if (layout.threads > 256 ||
      layout.accumulators * traits.countProducts() * traits.getSumBytes() >
          128 * 4)
    return "a block has at most 256 threads, with 128 registers of sums each";
  return std::nullopt;
}

std::optional<int64_t>
PipelinedFamily::countPersistentBlocks(const KernelTraits &traits,
                                       const Schedule &schedule,
                                       const Target &target) const {
  if (!schedule.streamK)
    return std::nullopt;
  return target.cores *
         getLayout(traits, schedule).countResident(target.sharedBytes);
}

void PipelinedFamily::yieldFitting(const Workload &work,
                                   ArrayRef<Schedule> schedules,
                                   function_ref<void(Schedule)> yield) {
  const MNK &least = schedules.front().tile;
  for (const Schedule &schedule : schedules)
    if (schedule.tile.m < 2 * std::max(work.getReach(Axis::M), least.m) &&
        schedule.tile.n < 2 * std::max(work.getReach(Axis::N), least.n))
      yield(schedule);
}

/// The clocks that a multiprocessor spends on the loads of one step.
static double getLoadClocks(const Workload &work, const Schedule &schedule,
                            const PipelineLayout &layout) {
  // A transposing copy meets in a bank once for each 8 of K.
  double clocks = 0, conflicts = double(schedule.tile.k) / 16;
  for (auto [index, tile] : llvm::enumerate(layout.tiles)) {
    const OperandTraits &factor = work.factors[index];
    double elements = double(tile.rows * tile.columns) / kWarpSize;
    if (factor.converted)
      clocks += elements * double(work.prologueOps) * kPrologueClocks;
    clocks +=
        !factor.unit ? elements * kGatherClocks
        : tile.kMajor != work.isKMajor(index)
            ? elements * kTransposeClocks * conflicts
            : elements / double(tile.width) *
                  (tile.skewed ? kSkewClocks
                   : factor.converted || factor.bytes != tile.elementBytes ||
                           tile.width * factor.bytes < 4
                       ? kRegisterClocks
                   : factor.vector * factor.bytes < 16 ? kUnalignedClocks
                                                       : kCopyClocks);
  }
  return clocks;
}

double PipelinedFamily::estimate(const Workload &work, const Schedule &schedule,
                                 const Target &target) const {
  const MNK &tile = schedule.tile;
  PipelineLayout layout = getLayout(work, schedule);
  int64_t blocks = countBlocks(work, schedule),
          room = layout.countResident(target.sharedBytes);
  int64_t cores = target.getUsableCores(schedule.cluster.k);
  double perCore = schedule.streamK ? double(blocks) / double(cores)
                                    : double(ceilDiv(blocks, cores));
  // The clusters of a later wave crowd wherever there is room first.
  if (schedule.cluster.k > 1 && perCore > double(room))
    perCore =
        std::lerp(perCore, std::ceil(perCore / double(room)) * double(room),
                  kCrowdedShare);
  auto steps = double(ceilDiv(work.k, tile.k * schedule.cluster.k) *
                      work.countProducts());
  Costs costs = getCosts(work, schedule, layout, target);
  double multiply = costs.multiply,
         load = getLoadClocks(work, schedule, layout);
  bool converts = work.factors[0].converted || work.factors[1].converted;
  // Loads that pass through registers need a stage to themselves.
  if (schedule.stages == 2 &&
      llvm::any_of(layout.tiles, [](auto &each) { return each.skewed; }))
    load *= kCrampedCost;
  double warps = double(layout.threads) / kWarpgroupSize;
  double finish =
      schedule.cluster.k > 1 ? getExchangeClocks(work, schedule) : costs.finish;

  // The blocks on one multiprocessor hide each other's waits.
  auto getWave = [&](double resident) {
    double busy =
        resident *
        (steps * (multiply + load) * (1 + costs.fewWarps / (resident * warps)) +
         finish * warps * (1 - kHiddenShare) + costs.block);
    double alone =
        steps *
            std::max(multiply * kLoneCost + load * kLoneLoadCost + kStepClocks,
                     kLoadLatency / (converts ? kConvertLead
                                              : double(schedule.stages - 1))) +
        finish + kTileClocks + load / warps;
    return overlap(busy, alone);
  };
  double waves = std::floor(perCore / double(room)),
         rest = perCore - waves * double(room);
  double clocks =
      schedule.streamK
          ? perCore / double(room) * getWave(double(room)) * kStreamKCost
          : waves * getWave(double(room)) + (rest > 0 ? getWave(rest) : 0);
  return kLaunch + (schedule.streamK ? kRelay : 0) +
         overlap(clocks / double(target.mhz),
                 getMemoryTime(work, schedule, target) * kMemoryCost *
                     getSlowdown(target, double(std::min(blocks, cores))));
}

void PipelinedFamily::emit(KernelOp op) const {
  PipelineLayout layout =
      getLayout(KernelTraits(op), op.getSchedule().getValue());
  TileKernel::emit(op, *this, layout.blocksPerCore, [&](TileKernel &kernel) {
    emitPipeline(getWarpTile(kernel, layout), layout);
  });
}
