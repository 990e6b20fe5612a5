//===- Cost.cpp - The time of a wgmma kernel ------------------------------===//

#include "passes/families/tiled/TiledFamily.h"
#include "passes/families/wgmma/Layout.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/wgmma/Weights.inc"

/// A warpgroup converts its rows of a step, partly while their product runs.
static double getConvertClocks(const Workload &work, const Schedule &schedule,
                               double multiply) {
  auto ops = double(work.prologueOps - 2);
  double convert =
      double(schedule.tile.m * work.factors[0].copies * schedule.tile.k) / 64 *
      (work.factors[0].remap ? kPackedRowOps + kPackedOpCost * ops
                             : kRowOps + kOpCost * ops);
  return kStepClocks +
         overlap(convert, kWaitClocks + (convert * kConvertAloneCost +
                                         multiply * kConvertWaitShare) /
                                            double(schedule.workers.volume()));
}

/// The clocks of one step along K, if DRAM and L2 keep up.
static double getStepClocks(const Workload &work, const Schedule &schedule,
                            const WgmmaLayout &layout, const Target &target) {
  const MNK &tile = schedule.tile;
  // A step is four instructions for each 64 rows. Each reads its operands
  // from shared memory, at 128 bytes a clock.
  double area = double(tile.m * tile.n * work.countProducts()) *
                double(layout.convertsLhs ? tile.k / 64 : 1);
  auto columns = double(layout.columns * layout.slabs[1].copies);
  double read = area / columns / 64 * ((layout.remapsLhs ? 32 : 64) + columns);
  double fetched = 0, loading = 0;
  for (auto [index, slabs] : llvm::enumerate(layout.slabs)) {
    double inside = std::min(index ? double(work.n) / double(tile.n)
                                   : double(work.m) / double(tile.m),
                             1.0);
    double bytes = double(slabs.getBytes() * slabs.copies) * inside,
           own = 1 / double(slabs.sharers);
    fetched += bytes * own;
    // TMA is slower on a row that lies across lines, or is cut short.
    int64_t pitch = work.getRowPitch(index);
    bool kMajor = work.isKMajor(index);
    double row = layout.gathered == index ? kGatheredRowClocks
                 : pitch % 32             ? kSplitRowClocks
                 : pitch % slabs.rowBytes ? kStraddlingRowClocks
                                          : kRowClocks;
    if (kMajor && work.k % tile.k)
      row += kShortRowClocks / double(ceilDiv(work.k, tile.k));
    loading += bytes / kBytesPerClock * (own + kMulticastCost * (1 - own)) +
               double(slabs.rows * slabs.count * slabs.copies) * own *
                   overlap(row * inside, kEmptyRowClocks);
  }
  if (layout.convertsLhs)
    loading = overlap(loading,
                      getConvertClocks(work, schedule,
                                       area * 64 / double(target.tensorMacs)));
  bool waits = work.narrow == KernelTraits::Narrow::Float;
  double multiply = area * 64 / double(target.tensorMacs) * kMultiplyCost +
                    read * kReadPower + fetched * kFetchPower +
                    (waits ? area / columns / 64 * kDrainClocks : 0);
  // A scale that changes along a tile's columns is loaded for each of them.
  for (const OperandTraits &scale : work.modifiers[1])
    if (waits && !scale.isConstantOver(Axis::N, tile.n))
      multiply += kColumnScaleClocks * area / 64;
  // A stage that was converted is released only during the next step.
  if (layout.convertsLhs && schedule.stages == 2)
    loading += kRefillClocks;
  return overlap(std::max({multiply * (schedule.workers.volume() == 2 ? 1
                                       : waits ? 1.5
                                               : kAloneCost),
                           read * kReadCost, kLeastClocks}),
                 std::max(loading, kLoadLatency / double(schedule.stages - 1)));
}

/// A tile that reaches past the edge of a matrix takes longer than a whole one.
static double getRaggedness(const Workload &work, const Schedule &schedule) {
  double cost = 1;
  for (auto [size, span] :
       {std::pair(work.m, schedule.tile.m * schedule.cluster.m),
        {work.n, schedule.tile.n * schedule.cluster.n}})
    if (size > span && !work.cut)
      cost +=
          kRaggedCost * (double(ceilDiv(size, span) * span) / double(size) - 1);
  return cost;
}

/// What a launch costs before its first step, in microseconds.
static double getStartTime(const Workload &work, const Schedule &schedule,
                           double busyShare) {
  // A cluster starts later, but waits less for a factor that few others read.
  double cluster = 0;
  for (auto [sharers, other] : {std::pair(schedule.cluster.m, work.m > work.n),
                                {schedule.cluster.n, work.n > work.m}})
    if (sharers > 1)
      cluster += other ? kMulticastLaunch : kColdMulticastLaunch;
  return kLaunch + kBlockLaunch * busyShare +
         (schedule.workers.volume() == 2 ? kPairLaunch : 0) +
         kStageSetUp * double(schedule.stages) + cluster +
         (schedule.streamK ? kRelay : 0);
}

double bmm::estimateWgmma(const Workload &work, const Schedule &schedule,
                          int64_t blockCount, const Target &target) {
  const MNK &cluster = schedule.cluster;
  WgmmaLayout layout(work, schedule);
  auto mhz = double(target.mhz), blocks = double(blockCount);
  auto cores = double(target.getUsableCores(cluster.volume()));

  int64_t steps = ceilDiv(work.k, schedule.tile.k * cluster.k);
  double multiply = double(steps) * getRaggedness(work, schedule) *
                    getStepClocks(work, schedule, layout, target) *
                    (schedule.tile.n % 64 ? kOddWidthCost : 1) / mhz;
  double finish =
      (kTileClocks +
       (cluster.k > 1
            ? getExchangeClocks(work, schedule)
            : getChunkClocks(work, layout.chunks,
                             layout.accumulators / work.countProducts()) *
                  (schedule.workers.volume() == 2 ? kTwoWarpsCost : 1))) /
      mhz;
  double exposed = layout.hasBacklog(work.epilogueOps) ? kBacklogShare : 1;
  double round = schedule.pingpong
                     ? overlap(multiply, (multiply + finish * kHiddenCost) / 2)
                     : multiply + finish * exposed;

  // The rounds before the last. One that leaves multiprocessors idle is
  // shorter, as the others get their power and bandwidth.
  double rounds = std::max(blocks / cores, 1.0);
  double full =
      std::lerp(std::ceil(rounds), rounds, schedule.streamK ? 1 : kIdleGain) -
      1;
  double memory = kMemoryCost * getMemoryTime(work, schedule, target) *
                  getSlowdown(target, blocks) *
                  (1 + kStarvedCost * std::max(1 - blocks / cores, 0.0));
  // The first scales arrive after the stages that were asked for before them.
  double queued =
      work.hasPrologue
          ? kQueuedShare * memory *
                std::min(double(schedule.stages) / (double(steps) * rounds),
                         1.0)
          : 0;
  return getStartTime(work, schedule, std::min(blocks / cores, 1.0)) + queued +
         std::hypot(full * round + multiply, memory) + finish;
}
