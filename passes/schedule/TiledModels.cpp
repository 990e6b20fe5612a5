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
    if (workers.k != 1 || !llvm::isPowerOf2_64(tile.k) ||
        !llvm::isPowerOf2_64(workers.volume()) || tile.k > 128)
      return "workers must be powers of two with a K of 1, and the tile's K "
             "one of at most 128";
    if (Objection objection = checkShape(schedule))
      return objection;
    TiledLayout layout(work.traits, schedule);
    if (layout.threads > 256 || layout.accumulators *
                                        work.traits.countProducts() *
                                        work.traits.getSumBytes() >
                                    128 * 4)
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

  /// The clocks that a multiprocessor spends on the loads of one step.
  static double getLoadClocks(const Workload &work, const Schedule &schedule,
                              const TiledLayout &layout) {
    // For each instruction of a warp.
    constexpr double kCopyClocks = 2.63, kTransposeClocks = 4.26,
                     kSkewClocks = 24.8, kRegisterClocks = 4,
                     kGatherClocks = 30, kUnalignedClocks = 3.37,
                     kPrologueClocks = 0.0732;
    // A transposing copy meets in a bank once for each 8 of K.
    double clocks = 0, conflicts = double(schedule.tile.k) / 16;
    for (auto [index, tile] : llvm::enumerate(layout.tiles)) {
      const OperandTraits &factor = work.traits.factors[index];
      double elements = double(tile.rows * tile.columns) / kWarpSize;
      if (factor.converted)
        clocks += elements * double(work.prologueOps) * kPrologueClocks;
      clocks +=
          !factor.unit ? elements * kGatherClocks
          : tile.kMajor != work.traits.isKMajor(index)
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

  /// The clocks that a simt warp takes to finish each of a thread's sums.
  static double getSumClocks(const Workload &work) {
    constexpr double kSumClocks = 24.7, kOpClocks = 6.74, kScalarClocks = 28.2,
                     kInputClocks = 152;
    double clocks = kSumClocks + kOpClocks * double(work.epilogueOps) +
                    kScalarClocks * 4 / double(work.traits.outputs[0].vector);
    for (const OperandTraits &input : work.traits.inputs)
      clocks += input.followsM && input.followsN ? kInputClocks : 0;
    return clocks;
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    constexpr double kLaunch = 0.701, kRelay = 2.27, kMemoryCost = 1.2,
                     kMmaBlockClocks = 248, kMmaFewWarpsCost = 0.809,
                     kLoneCost = 0.866, kLoadLatency = 1270, kStepClocks = 19.9,
                     kTileClocks = 57.7;
    constexpr double kFewWarpsCost = 0.0913, kLoneLoadCost = 0.254,
                     kStreamKCost = 1.14, kConvertLead = 0.7;
    constexpr double kHiddenShare = 0.429, kBlockClocks = 252;
    const MNK &tile = schedule.tile;
    TiledLayout layout(work.traits, schedule);
    int64_t blocks = countBlocks(work, schedule),
            room = layout.countResident(target.sharedBytes);
    int64_t cores = getUsableCores(target, schedule.cluster.k);
    double perCore = schedule.streamK ? double(blocks) / double(cores)
                                      : double(ceilDiv(blocks, cores));
    auto steps = double(ceilDiv(work.k, tile.k * schedule.cluster.k) *
                        work.traits.countProducts());
    double multiply = getMultiplyClocks(work, schedule, target),
           load = getLoadClocks(work, schedule, layout);
    bool mma = schedule.family == Family::Mma;
    bool converts =
        work.traits.factors[0].converted || work.traits.factors[1].converted;
    double warps = double(layout.threads) / kWarpgroupSize;
    double finish =
        schedule.cluster.k > 1 ? getExchangeClocks(work, schedule)
        : mma ? getChunkClocks(work, layout.chunks, layout.accumulators)
              : double(layout.accumulators) * getSumClocks(work);

    // The blocks on one multiprocessor hide each other's waits.
    auto getWave = [&](double resident) {
      double busy =
          resident * (steps * (multiply + load) *
                          (1 + (mma ? kMmaFewWarpsCost : kFewWarpsCost) /
                                   (resident * warps)) +
                      finish * warps * (1 - kHiddenShare) +
                      (mma ? kMmaBlockClocks : kBlockClocks));
      double alone =
          steps * std::max(
                      multiply * kLoneCost + load * kLoneLoadCost + kStepClocks,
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
    if (!llvm::isPowerOf2_64(tile.volume()) || tile.m % (16 * workers.m) ||
        tile.n % (16 * workers.n) || tile.k % 16)
      return "an mma tile is a power of two, and at least 16x16x16 for each "
             "warp";
    return std::nullopt;
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    constexpr Family kMma = Family::Mma;
    yieldFitting(work,
                 {{kMma, {32, 32, 32}, {2, 2}, 3},
                  {kMma, {16, 64, 64}, {1, 4}, 4},
                  {kMma, {16, 64, 128}, {1, 4}, 2},
                  {kMma, {16, 128, 64}, {1, 4}, 2},
                  {kMma, {16, 128, 128}, {1, 8}, 2},
                  {kMma, {32, 64, 64}, {1, 4}, 4},
                  {kMma, {32, 128, 128}, {1, 8}, 2},
                  {kMma, {64, 32, 64}, {4, 1}, 4},
                  {kMma, {64, 64, 32}, {2, 2}, 3},
                  {kMma, {64, 64, 64}, {2, 2}, 3},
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
    constexpr double kHopperShare = 0.8, kReadCost = 1.8;
    double rate = double(target.tensorMacs) *
                  (target.capability == 90 ? kHopperShare : 1);
    double read =
        double((tile.m * workers.n + tile.n * workers.m) * tile.k * 2) / 128;
    return overlap(double(tile.volume()) / rate, read * kReadCost);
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
    if (workers.m < 4 || workers.n < 8 || tile.m % (2 * workers.m) ||
        tile.n % (2 * workers.n) || tile.k < 8)
      return "simt needs at least 4x8 workers, a multiple of 2x2 sums for "
             "each, and a K of 8";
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
                  {kSimt, {48, 64, 16}, {8, 16}, 3},
                  {kSimt, {96, 64, 16}, {8, 16}, 3},
                  {kSimt, {96, 96, 16}, {8, 16}, 3},
                  {kSimt, {96, 128, 16}, {8, 16}, 3},
                  {kSimt, {128, 96, 16}, {16, 8}, 3},
                  {kSimt, {128, 128, 32}, {16, 16}, 3},
                  {kSimt, {128, 128, 16}, {8, 16}, 3},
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
    // A thread's larger tiles leave ptxas less room to avoid register banks.
    constexpr double kFmaCost = 1.07, kCrowdedCost = 1.32, kReadIssue = 0.0636,
                     kReadCost = 2.93;
    bool crowded = tile.m * tile.n > 64 * workers.volume();
    return overlap(double(tile.volume()) / rate *
                           (crowded ? kCrowdedCost : kFmaCost) +
                       read * kReadIssue,
                   read * kReadCost);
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
