//===- RowModel.cpp - Rules and costs of the row family -------------------===//

#include "passes/schedule/Model.h"

#include "llvm/ADT/SetVector.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// The operands that follow a row.
struct RowOperands {
  explicit RowOperands(const KernelTraits &traits) {
    for (const OperandTraits &operand :
         llvm::concat<const OperandTraits>(traits.inputs, traits.outputs)) {
      count += operand.followsN;
      if (operand.followsN)
        bytes = std::max(bytes, operand.bytes);
      if (operand.unit == Axis::N)
        vector = std::max(vector, operand.vector);
    }
  }

  /// How many there are, their widest element and their widest vector.
  int64_t count = 0, bytes = 1, vector = 1;
};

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

class RowModel : public FamilyModel {
  Objection checkProblem(const Workload &work, const Target &) const override {
    if (!work.traits.rowwise)
      return "row needs a bmm.across and no product";
    return std::nullopt;
  }

  Objection check(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers,
              &cluster = schedule.cluster;
    if (schedule.pingpong || schedule.swap ||
        schedule.stages * cluster.m * cluster.k * tile.k * workers.k != 1 ||
        tile.m != workers.m || tile.n % workers.n || tile.n > 64 * workers.n)
      return "a row tile has one row for each of workers' M, and up to 64 "
             "elements for each of their N";
    if (!target.isGpu())
      return workers.volume() == 1 && llvm::isPowerOf2_64(tile.n)
                 ? Objection()
                 : "on the cpu, a row tile is a power of two, with no workers";
    RowLayout layout(work.traits, schedule);
    if (cluster.n > 1 && layout.warpsPerRow == 1)
      return "a cluster shares a row only if each block has several warps on "
             "it";
    if (!llvm::isPowerOf2_64(layout.threads) || layout.threads < kWarpSize ||
        layout.threads > 1024)
      return "row's workers must be a power of two from 32 to 1024";
    if (layout.elements > 1 &&
        layout.registers > std::min<int64_t>(65536 / layout.threads, 224))
      return "a thread would hold more of its row than it has registers for";
    return std::nullopt;
  }

  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    if (!target.isGpu()) {
      for (int64_t lanes = target.isa->vectorBytes / 4;
           int64_t width : {lanes, 2 * lanes})
        yield({Family::Row, {1, width, 1}});
      return;
    }
    int64_t vector = RowOperands(work.traits).vector;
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
        if (length < 2 * work.n)
          yield(schedule);
        // As many blocks as take the row in one step.
        schedule.cluster.n = std::min(
            ceilDiv(work.n + work.traits.skew - 1, length), kMaxCluster);
        if (schedule.cluster.n > 1 && threads >= 128 && elements % 8 == 0)
          yield(schedule);
      }
    }
  }

  int64_t countBlocks(const Workload &work,
                      const Schedule &schedule) const override {
    return ceilDiv(work.batch * work.m, schedule.tile.m) * schedule.cluster.n;
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    RowLayout layout(work.traits, schedule);
    int64_t span = work.n + (layout.skewed ? layout.run - 1 : 0);
    auto later =
             double(ceilDiv(span, schedule.tile.n * schedule.cluster.n) - 1),
         perCore = double(ceilDiv(countBlocks(work, schedule), target.cores));
    if (target.isGpu())
      return estimateGpu(work, schedule, target, layout, later, perCore);
    constexpr double kRowClocks = 60, kStepClocks = 12;
    double step = kStepClocks + double(4 * layout.elements * work.epilogueOps) /
                                    double(target.isa->vectorBytes);
    return perCore * (kRowClocks + (1 + later) * step) / double(target.mhz);
  }

  /// A row has `later` steps after its first, and a core `perCore` blocks.
  static double estimateGpu(const Workload &work, const Schedule &schedule,
                            const Target &target, const RowLayout &layout,
                            double later, double perCore) {
    // What does not fit in one step is read and computed again for each pass.
    constexpr double kPasses = 3, kRereadShare = 0.288;
    // Instructions of a warp.
    constexpr double kRowOps = 111, kEpilogueCost = 0.365, kSkewOps = 10.6,
                     kRunOps = 2.63, kRaggedOps = 1.71, kShuffleOps = 1.31,
                     kBarrierOps = 13.6, kClusterOps = 191;
    // Clocks of a multiprocessor, and of one warp.
    constexpr double kLineClocks = 1.16, kSectorClocks = 0.142,
                     kBlockClocks = 132, kLatency = 258, kOpLatency = 1.42;
    constexpr double kLaunch = 0.985, kExposedShare = 0.501,
                     kClusterCost = 1.023, kWasteCost = 0.273;
    RowOperands operands(work.traits);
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
    double busy = perCore * overlap(kBlockClocks,
                                    double(layout.threads) *
                                        overlap(ops / double(target.f32Macs),
                                                l1 / kWarpSize));
    auto room =
        double(std::min(layout.blocksPerCore, target.threads / layout.threads));
    double waiting =
        std::max(perCore / room, 1.0) * (steps * kLatency + kOpLatency * ops);

    auto length = double(schedule.tile.n * schedule.cluster.n),
         mhz = double(target.mhz);
    double reread = kRereadShare * (kPasses - 1) *
                    std::max(1 - length / double(work.n), 0.0);
    double bytes = work.inputBytes * (1 + reread) +
                   work.outputBytes * (1 + kWasteCost * access.waste);
    // The fewer blocks share a multiprocessor, the less one's work hides the
    // others' loads. A cluster starts only when all its blocks have room.
    return kLaunch + kExposedShare * busy / room / mhz +
           (clustered ? kClusterCost : 1) *
               overlap(overlap(busy, waiting) / mhz,
                       getDramTime(target, bytes));
  }
};
} // namespace

const FamilyModel &bmm::getRowModel() {
  static const RowModel model;
  return model;
}
