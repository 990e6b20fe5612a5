//===- Cost.cpp - The time of a row kernel --------------------------------===//

#include "passes/families/Costs.h"
#include "passes/families/row/Layout.h"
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

/// A row has `later` steps after its first, and a core `perCore` blocks.
static double estimateGpu(const Workload &work, const Schedule &schedule,
                          const Target &target, const RowLayout &layout,
                          double later, double perCore) {
  // What does not fit in one step is read and computed again for each pass.
  constexpr double kPasses = 3;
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
               (clustered ? kClusterOps : 0);
  double l1 = moved * double(ceilDiv(work.n, layout.pitch)) *
              (kLineClocks * access.lines + kSectorClocks * access.sectors);
  double busy =
      perCore * overlap(kBlockClocks, double(layout.threads) *
                                          overlap(ops / double(target.f32Macs),
                                                  l1 / kWarpSize));
  auto room =
      double(std::min(layout.blocksPerCore, target.threads / layout.threads));
  double waiting =
      std::max(perCore / room, 1.0) * (steps * kLatency + kOpLatency * ops);

  auto length = double(schedule.tile.n * schedule.cluster.n),
       mhz = double(target.mhz);
  double reread =
      kRereadShare * (kPasses - 1) * std::max(1 - length / double(work.n), 0.0);
  double bytes = work.inputBytes * (1 + reread) +
                 work.outputBytes * (1 + kWasteCost * access.waste);
  // The fewer blocks share a multiprocessor, the less one's work hides the
  // others' loads. A cluster starts only when all its blocks have room.
  return kLaunch + kExposedShare * busy / room / mhz +
         (clustered ? kClusterCost : 1) *
             overlap(overlap(busy, waiting) / mhz, getDramTime(target, bytes));
}

double bmm::estimateRows(const Workload &work, const Schedule &schedule,
                         int64_t blocks, const Target &target) {
  RowLayout layout(work, schedule);
  int64_t span = work.n + (layout.skewed ? layout.run - 1 : 0);
  auto later = double(ceilDiv(span, schedule.tile.n * schedule.cluster.n) - 1),
       perCore = double(ceilDiv(blocks, target.cores));
  if (target.isGpu())
    return estimateGpu(work, schedule, target, layout, later, perCore);
  constexpr double kCpuRowClocks = 60, kCpuStepClocks = 12;
  double step =
      kCpuStepClocks + double(4 * layout.elements * work.epilogueOps) /
                           double(target.isa->vectorBytes);
  return perCore * (kCpuRowClocks + (1 + later) * step) / double(target.mhz);
}
