//===- Cost.cpp - The time of a row kernel --------------------------------===//

#include "passes/families/Costs.h"
#include "passes/families/row/Layout.h"
#include "passes/lower/cpu/Turntable.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/row/Weights.inc"

namespace {
/// What a warp touches when it moves one run of each thread.
struct WarpAccess {
  WarpAccess(const Workload &work, const Schedule &schedule,
             const RowLayout &layout, int64_t bytes) {
    int64_t lanes = std::min(schedule.workers.n, kWarpSize),
            rows = kWarpSize / lanes, pitch = work.n * bytes,
            piece = std::min(lanes * layout.run, work.n) * bytes;
    // The units that it covers, on average over where rows start.
    auto cover = [&](int64_t unit) {
      int64_t reach =
          piece + unit -
          (layout.skewed ? layout.run * bytes : std::gcd(pitch, unit));
      return double(std::min(rows * std::max(reach, unit),
                             std::max((rows - 1) * pitch + reach, unit))) /
             double(unit);
    };
    lines = cover(128);
    sectors = cover(32);
    waste = sectors * 32 / double(rows * piece) - 1;
  }

  double lines, sectors;
  /// The sectors' other bytes, for each one that is moved.
  double waste;
};

} // namespace

/// The clocks that L1 takes for a warp whose lanes have adjacent rows, to move
/// one run of each operand.
static double timeColumns(const Workload &work, const Schedule &schedule,
                          const RowLayout &layout) {
  auto rows = double(std::min(schedule.workers.m, kWarpSize)),
       places = kWarpSize / rows, run = double(layout.run);
  double clocks = 0;
  for (auto [index, operand] : llvm::enumerate(
           llvm::concat<const OperandTraits>(work.inputs, work.outputs))) {
    if (operand.iota || !operand.followsN)
      continue;
    auto [pieces, length] =
        operand.unit == Axis::M   ? std::pair(places * run, rows)
        : operand.unit == Axis::N ? std::pair(rows, places * run)
                                  : std::pair(kWarpSize * run, 1.0);
    if (!operand.followsM)
      pieces = 1;
    length *= double(operand.bytes);
    clocks += pieces * (index < work.inputs.size() ? 1 : kColumnStores) *
              (kColumnLineClocks * std::ceil(length / 128) +
               kColumnSectorClocks * std::ceil(length / 32));
  }
  return clocks;
}

/// Over a row, with the one that stores.
constexpr double kPasses = 3;
/// The clocks of a load from DRAM, and the instructions that reduce one run.
constexpr double kTurnLatency = 1200, kWithinOps = 10;

double bmm::estimateGpuRows(const Workload &work, const Schedule &schedule,
                            int64_t blocks, const Target &target) {
  RowLayout layout(work, schedule);
  // What does not fit in one step is read and computed again for each pass.
  int64_t span = work.n + (layout.skewed ? layout.run - 1 : 0);
  auto later = double(ceilDiv(span, schedule.tile.n * schedule.cluster.n) - 1),
       perCore = double(ceilDiv(blocks, target.cores) * layout.turns);
  RowOperands operands(work);
  WarpAccess access(work, schedule, layout, operands.bytes);
  bool clustered = schedule.cluster.n > 1;
  double steps = 1 + kPasses * later, moved = double(operands.count),
         runs = double(layout.elements) / double(layout.run);

  double ops = kRowOps +
               steps * double(layout.elements) *
                   (kEpilogueCost * double(work.epilogueOps) +
                    (layout.skewed ? kSkewOps : 0)) +
               moved * (steps * runs * (kRunOps + kRaggedOps) -
                        double(layout.wholeRuns) * kRaggedOps) +
               kShuffleOps * std::log2(double(schedule.workers.n)) +
               (layout.warpsPerRow > 1 ? kBarrierOps : 0) +
               (clustered ? kClusterOps : 0) +
               (work.within ? kWithinOps * runs : 0);
  double l1 =
      moved * (kLineClocks * access.lines + kSectorClocks * access.sectors);
  // The share of the bytes that DRAM could move while it finds their places.
  double scatter = 0;
  if (layout.columns) {
    ops += kColumnOps * steps * double(layout.elements) +
           kColumnWarpOps * double(layout.warpsPerRow);
    l1 = timeColumns(work, schedule, layout);
    access.waste = 0;
  } else if (operands.across) {
    l1 += kStrideClocks * double(kWarpSize * layout.run);
  }
  if (operands.across)
    scatter = (layout.columns ? kBurstBytes : kStrideBytes) /
              double(schedule.workers.m * operands.bytes);
  l1 *= double(ceilDiv(work.n, layout.pitch));
  double busy =
      perCore * overlap(kBlockClocks, double(layout.threads) *
                                          overlap(ops / double(target.f32Macs),
                                                  l1 / kWarpSize));
  auto room =
      double(std::min(layout.blocksPerCore, target.threads / layout.threads));
  // After the first step, a thread has few loads in flight.
  double life = steps * kLatency + kOpLatency * ops +
                (layout.columns ? later * runs / double(layout.laterRuns) *
                                          kColumnLatency +
                                      ops * kColumnOpLatency
                                : 0);
  // A thread that takes rows in turn has no load in flight while it works.
  if (work.countFolds())
    life += kTurnLatency;
  double waiting = std::max(perCore / room, double(layout.turns)) * life;

  auto length = double(schedule.tile.n * schedule.cluster.n),
       mhz = double(target.mhz);
  double reread =
      kRereadShare * (kPasses - 1) * std::max(1 - length / double(work.n), 0.0);
  double bytes = work.inputBytes * (1 + reread + scatter) +
                 work.outputBytes * (1 + kWasteCost * access.waste);
  // The fewer blocks share a multiprocessor, the less one's work hides the
  // others' loads. A cluster starts only when all its blocks have room.
  return kLaunch + kExposedShare * busy / room / double(layout.turns) / mhz +
         (clustered ? kClusterCost : 1) *
             overlap(overlap(busy, waiting) / mhz, getDramTime(target, bytes));
}

double bmm::estimateHostRows(const Workload &work, MNK tile,
                             const Target &target) {
  constexpr double kOpClocks = 0.5, kStepClocks = 5, kTailClocks = 8,
                   kGatherClocks = 1.5, kPieceClocks = 8, kMemoryBytes = 12;
  int64_t width = tile.volume(), bytes = target.isa->vectorBytes;
  Axis lanes = tile.m > 1 ? Axis::M : Axis::N;
  cpu::Walk walk{Axis::N, lanes, width};
  auto ops = double(work.epilogueOps);
  // Each pass waits for the totals of the last.
  double block =
             2 * std::max(ops - 4, 1.0) + (work.n % tile.n ? kTailClocks : 0),
         step =
             kStepClocks + kOpClocks * ops * double(4 * width) / double(bytes);
  for (const auto &[operands, times] :
       {std::pair(&work.inputs, kPasses), {&work.outputs, 1}})
    for (const OperandTraits &operand : *operands) {
      if (!operand.followsN || !operand.follows(lanes) || operand.iota)
        continue;
      if (lanes == Axis::M && walk.turns(operand))
        block += (work.n > walk.getDepth() ? times : 1) *
                 walk.estimateClocks(operand, work.n, bytes);
      else if (operand.unit != lanes)
        step += times * kGatherClocks * double(width);
      else if (lanes == Axis::M && work.m > width)
        step += times * kPieceClocks;
    }
  return (double(ceilDiv(work.batch * ceilDiv(work.m, tile.m), target.cores)) *
              (block + double(ceilDiv(work.n, tile.n)) * step) +
          (work.inputBytes + work.outputBytes) / kMemoryBytes /
              double(target.cores)) /
         double(target.mhz);
}
