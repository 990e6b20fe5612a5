//===- TiledModels.cpp - Rules and costs of the mma and simt families -----===//

#include "passes/schedule/Model.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {

/// A block computes one tile, from a ring of stages that all its threads fill.
class TiledModel : public FamilyModel {
protected:
  Objection check(const Workload &work, const Schedule &schedule,
                  const Target &) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (schedule.pingpong || schedule.cluster.m * schedule.cluster.n > 1)
      return "only wgmma has pingpong, and clusters that share operands";
    if (schedule.stages < 2 || schedule.stages > 8)
      return "the number of stages must be from 2 to 8";
    if (workers.k != 1 || !llvm::isPowerOf2_64(tile.volume()) ||
        !llvm::isPowerOf2_64(workers.volume()) || tile.k > 128)
      return "tile and workers must be powers of two, with a K of at most 128 "
             "and of 1";
    if (Objection objection = checkShape(schedule))
      return objection;
    TiledLayout layout(work.traits, schedule);
    if (layout.threads > 256 ||
        layout.accumulators * work.traits.getSumBytes() > 128 * 4)
      return "a block has at most 256 threads, with 128 registers of sums each";
    return std::nullopt;
  }

  std::optional<int64_t>
  countPersistentBlocks(const KernelTraits &traits, const Schedule &schedule,
                        const Target &target) const override {
    if (!schedule.streamK)
      return std::nullopt;
    return target.cores *
           TiledLayout(traits, schedule).countResident(target.sharedBytes);
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    constexpr double kLaunch = 1.8, kSustainedClock = 0.88;
    constexpr double kLoadLatency = 900, kStepClocks = 80, kTileClocks = 600;
    const MNK &tile = schedule.tile;
    TiledLayout layout(work.traits, schedule);
    int64_t perCore = ceilDiv(countBlocks(work, schedule),
                              getUsableCores(target, schedule.cluster.k));
    int64_t resident = std::clamp<int64_t>(
        std::min(perCore, target.sharedBytes / layout.sharedBytes), 1,
        layout.blocksPerCore);
    auto steps = double(ceilDiv(work.k, tile.k * schedule.cluster.k));

    double loadOps = 0;
    for (auto [factor, stage] : llvm::zip(work.traits.factors, layout.tiles))
      loadOps += double(stage.rows * stage.columns) / double(factor.vector) * 6;
    double step = getMultiplyClocks(work, schedule, target) + loadOps / 128;
    double finish = double(tile.m * tile.n * (work.epilogueOps + 6)) / 100;

    // Blocks on one multiprocessor hide each other's waits.
    double share = schedule.streamK ? double(countBlocks(work, schedule)) /
                                          double(target.cores * perCore)
                                    : 1;
    steps *= share;
    double busy = double(perCore) * (steps * step + finish);
    double lanes = std::min(double(layout.threads) / 128, 1.0);
    double waiting =
        double(ceilDiv(perCore, resident)) *
        (steps * std::max(step / lanes + kStepClocks,
                          kLoadLatency / double(schedule.stages - 1)) +
         finish + kTileClocks + getExchangeClocks(schedule));
    return kLaunch +
           overlap(overlap(busy, waiting) /
                       (double(target.mhz) * kSustainedClock),
                   getDramTime(target, getDramBytes(work, schedule, target)));
  }

  /// Yields those of `schedules` whose tile is not mostly padding. The first is
  /// the smallest, and always serves.
  static void yieldFitting(const Workload &work, ArrayRef<Schedule> schedules,
                           function_ref<void(Schedule)> yield) {
    const MNK &least = schedules.front().tile;
    for (const Schedule &schedule : schedules)
      if (schedule.tile.m < 2 * std::max(work.m, least.m) &&
          schedule.tile.n < 2 * std::max(work.n, least.n))
        yield(schedule);
  }

  virtual Objection checkShape(const Schedule &schedule) const = 0;

  /// The clocks that a multiprocessor spends multiplying one stage.
  virtual double getMultiplyClocks(const Workload &, const Schedule &,
                                   const Target &) const = 0;
};

class MmaModel : public TiledModel {
  Objection checkProblem(const Workload &work,
                         const Target &target) const override {
    if (!target.hasMma())
      return "mma needs sm_80 or newer";
    if (work.traits.factors.size() != 2 || !work.traits.factors[0].half)
      return "mma needs a product of f16 or bf16";
    return std::nullopt;
  }

  Objection checkShape(const Schedule &schedule) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (tile.m % (16 * workers.m) || tile.n % (16 * workers.n) || tile.k % 16)
      return "an mma tile is a multiple of 16x16x16 for each warp";
    return std::nullopt;
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    constexpr Family kMma = Family::Mma;
    yieldFitting(work,
                 {{kMma, {32, 32, 32}, {2, 2}, 3},
                  {kMma, {16, 64, 64}, {1, 4}, 4},
                  {kMma, {32, 64, 64}, {1, 4}, 4},
                  {kMma, {64, 32, 64}, {4, 1}, 4},
                  {kMma, {64, 64, 32}, {2, 2}, 3},
                  {kMma, {64, 64, 64}, {2, 2}, 4},
                  {kMma, {64, 64, 64}, {4, 2}, 3},
                  {kMma, {64, 128, 32}, {2, 4}, 3},
                  {kMma, {128, 64, 64}, {4, 2}, 3},
                  {kMma, {128, 64, 32}, {4, 2}, 3},
                  {kMma, {128, 128, 32}, {2, 4}, 4},
                  {kMma, {128, 256, 32}, {2, 4}, 3}},
                 yield);
  }

  double getMultiplyClocks(const Workload &, const Schedule &schedule,
                           const Target &target) const override {
    // mma.sync reaches about two thirds of what wgmma does on Hopper.
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    double rate =
        double(target.tensorMacs) * (target.capability == 90 ? 0.65 : 1);
    double read =
        double((tile.m * workers.n + tile.n * workers.m) * tile.k * 2) / 128;
    return overlap(double(tile.volume()) / rate, read);
  }
};

class SimtModel : public TiledModel {
  Objection checkProblem(const Workload &work,
                         const Target &target) const override {
    if (!target.isGpu())
      return "simt needs a GPU";
    if (work.traits.factors.size() != 2)
      return "simt needs a product";
    return std::nullopt;
  }

  Objection checkShape(const Schedule &schedule) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (workers.m < 4 || workers.n < 8 || tile.m < 2 * workers.m ||
        tile.n < 2 * workers.n || tile.k < 8)
      return "simt needs at least 4x8 workers, 2x2 sums for each, and a K of 8";
    return std::nullopt;
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    constexpr Family kSimt = Family::Simt;
    yieldFitting(work,
                 {{kSimt, {16, 32, 16}, {8, 16}, 3},
                  {kSimt, {32, 32, 32}, {8, 16}, 3},
                  {kSimt, {32, 64, 16}, {8, 16}, 3},
                  {kSimt, {64, 32, 16}, {16, 8}, 3},
                  {kSimt, {64, 64, 16}, {16, 16}, 3},
                  {kSimt, {64, 64, 16}, {8, 16}, 3},
                  {kSimt, {64, 128, 16}, {8, 16}, 3},
                  {kSimt, {128, 64, 16}, {16, 8}, 3},
                  {kSimt, {128, 128, 8}, {16, 16}, 3},
                  {kSimt, {128, 128, 16}, {8, 16}, 3},
                  {kSimt, {128, 128, 16}, {16, 8}, 3},
                  {kSimt, {128, 128, 16}, {16, 16}, 3},
                  {kSimt, {128, 256, 16}, {16, 16}, 3}},
                 yield);
  }

  double getMultiplyClocks(const Workload &work, const Schedule &schedule,
                           const Target &target) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    int64_t bytes = work.traits.getSumBytes();
    double rate = double(bytes == 8 ? target.f64Macs : target.f32Macs);
    double read =
        double((tile.m * workers.n + tile.n * workers.m) * tile.k * bytes) /
        512;
    return overlap(double(tile.volume()) / rate + read / 4, read * 2);
  }
};

} // namespace

const FamilyModel &bmm::getMmaModel() {
  static const MmaModel model;
  return model;
}

const FamilyModel &bmm::getSimtModel() {
  static const SimtModel model;
  return model;
}
