//===- WgmmaModel.cpp - Rules and costs of the Hopper family --------------===//

#include "passes/schedule/Model.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {

class WgmmaModel : public FamilyModel {
  Objection checkProblem(const Workload &work,
                         const Target &target) const override {
    if (!target.hasWgmma)
      return "wgmma needs the target sm_90a";
    if (work.traits.factors.size() != 2)
      return "wgmma needs a product";
    bool narrow = work.traits.narrow != KernelTraits::Narrow::None;
    const OperandTraits &lhs = work.traits.factors[0],
                        &rhs = work.traits.factors[1];
    if (!narrow &&
        (rhs.converted || (lhs.converted && (lhs.bytes != 1 || !lhs.half ||
                                             work.traits.modifiersFollowK))))
      return "wgmma's only prologue takes an 8-bit lhs to 16 bits, and reads "
             "nothing else along K";
    if (!rhs.half && !narrow && work.precision != Precision::TF32)
      return "wgmma takes 8-bit types, f16 or bf16, or f32 with "
             "precision<tf32>";
    for (auto [index, factor] : llvm::enumerate(work.traits.factors))
      if (!work.tensorMappable[index] ||
          (factor.bytes != 2 && !work.traits.isKMajor(index)))
        return "wgmma needs factors whose rows are contiguous (along K, for "
               "f32) and aligned to 16 bytes, or a repack";
    return std::nullopt;
  }

  Objection check(const Workload &work, const Schedule &schedule,
                  const Target &) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    int64_t depth = WgmmaLayout::kRowBytes / work.traits.factors[1].bytes;
    if (tile.k != depth)
      return llvm::formatv("a wgmma tile's K must be {0}", depth).str();
    if (workers.k != 1 || workers.volume() > (schedule.pingpong ? 1 : 2))
      return "wgmma's workers are 1x1x1 or, without pingpong, 2x1x1 or 1x2x1";
    if (tile.m % (64 * workers.m) || tile.n % (8 * workers.n) || tile.m > 256 ||
        tile.n > 256)
      return "a wgmma tile is at most 256x256, and a multiple of 64x8 for "
             "each warpgroup";
    if (schedule.stages < 2)
      return "wgmma needs at least 2 stages";
    if (schedule.cluster.m * schedule.cluster.n > 4)
      return "at most 4 blocks can share operands";
    if (schedule.cluster.k > 1 &&
        (schedule.pingpong || schedule.cluster.m * schedule.cluster.n > 1))
      return "a cluster that splits K cannot use pingpong or share operands";

    WgmmaLayout layout(work.traits, schedule);
    if (int64_t copies = layout.slabs[1].copies;
        copies > 1 && (workers.n > 1 || copies * tile.n > 256))
      return "the rhs's siblings share an instruction, of at most 256 columns";
    if (work.traits.narrow == KernelTraits::Narrow::Integer &&
        layout.columns % 16 && layout.columns > 32)
      return "i8 needs a multiple of 16 columns";
    if (layout.held > WgmmaLayout::kMaxAccumulators)
      return llvm::formatv("a thread would hold {0} sums, but has room for {1}",
                           layout.held, WgmmaLayout::kMaxAccumulators)
          .str();
    for (const WgmmaLayout::Slabs &slabs : layout.slabs) {
      if (slabs.rowBytes < 32)
        return "an N-contiguous factor needs a multiple of 16 columns";
      if (slabs.rows % (8 * slabs.sharers))
        return "each block of a cluster must load a multiple of 8 rows";
    }
    return std::nullopt;
  }

  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    struct Shape {
      int64_t rows, workers;
      bool pingpong;
    };
    constexpr Shape kShapes[] = {{64, 1, false},
                                 {64, 1, true},
                                 {128, 2, false},
                                 {128, 1, true},
                                 {256, 2, false}};
    int64_t depth = WgmmaLayout::kRowBytes / work.traits.factors[1].bytes;
    for (Shape shape : kShapes) {
      if (shape.rows >= 2 * work.m && shape.rows > 64)
        continue;
      for (int64_t n : {8, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192,
                        208, 224, 256}) {
        Schedule schedule{
            Family::Wgmma, {shape.rows, n, depth}, {shape.workers}};
        schedule.pingpong = shape.pingpong;
        if (!shape.pingpong || work.countTiles(shape.rows, n) > target.cores)
          addClusters(work, target, schedule, yield);
        if (n >= work.n && n >= 16)
          break;
      }
    }
  }

  static void addClusters(const Workload &work, const Target &target,
                          Schedule schedule,
                          function_ref<void(Schedule)> yield) {
    // As many stages as fit; more than this hide no further latency.
    constexpr int64_t kMaxStages = 12;
    WgmmaLayout layout(work.traits, schedule);
    int64_t room =
        target.sharedBytes - (layout.sharedBytes - layout.stageBytes) - 256;
    schedule.stages = std::min(room / layout.stageBytes, kMaxStages);
    yield(schedule);
    if (schedule.tile.m * schedule.tile.n * work.traits.countProducts() <
        128 * 96)
      return;
    for (MNK cluster : {MNK{2, 1, 1}, MNK{1, 2, 1}}) {
      schedule.cluster = cluster;
      if (cluster.m == 2 ? work.m > schedule.tile.m : work.n > schedule.tile.n)
        yield(schedule);
    }
  }

  std::optional<int64_t>
  countPersistentBlocks(const KernelTraits &, const Schedule &schedule,
                        const Target &target) const override {
    if (schedule.cluster.k > 1)
      return std::nullopt;
    return getUsableCores(target, schedule.cluster.volume());
  }

  /// A warpgroup converts its rows of a step, and then waits for their product.
  static double getConvertClocks(const Workload &work, const Schedule &schedule,
                                 double multiply) {
    constexpr double kRowOps = 4.18, kOpCost = 0.389, kWaitClocks = 144;
    double convert = double(schedule.tile.m * work.traits.factors[0].copies) *
                     (kRowOps + kOpCost * double(work.prologueOps - 2));
    return overlap(convert,
                   kWaitClocks + (convert + multiply) /
                                     double(schedule.workers.volume()));
  }

  /// The clocks of one step along K, if DRAM and L2 keep up.
  static double getStepClocks(const Workload &work, const Schedule &schedule,
                              const WgmmaLayout &layout, const Target &target) {
    // The clock falls as the tensor cores, shared memory and L2 draw power.
    constexpr double kMultiplyCost = 0.778, kReadPower = 0.226,
                     kFetchPower = 0.0053, kReadCost = 1.34;
    constexpr double kBytesPerClock = 428, kRowClocks = 0.599,
                     kSplitRowClocks = 3.3, kStraddlingRowClocks = 2.59,
                     kShortRowClocks = 5.75, kEmptyRowClocks = 1.91,
                     kMulticastCost = 7.22;
    constexpr double kLoadLatency = 2020, kLeastClocks = 264, kAloneCost = 0.96;
    const MNK &tile = schedule.tile;
    // A step is four instructions for each 64 rows. Each reads its operands
    // from shared memory, at 128 bytes a clock.
    auto area = double(tile.m * tile.n * work.traits.countProducts());
    auto columns = double(layout.columns * layout.slabs[1].copies);
    double read = area / columns / 64 * (64 + columns);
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
      bool kMajor = work.traits.isKMajor(index);
      double row = pitch % 32               ? kSplitRowClocks
                   : pitch % slabs.rowBytes ? kStraddlingRowClocks
                                            : kRowClocks;
      if (kMajor && work.k % tile.k)
        row += kShortRowClocks / double(ceilDiv(work.k, tile.k));
      loading += bytes / kBytesPerClock * (own + kMulticastCost * (1 - own)) +
                 double(slabs.rows * slabs.count * slabs.copies) * own *
                     overlap(row * inside, kEmptyRowClocks);
    }
    if (layout.convertsLhs)
      loading = overlap(
          loading, getConvertClocks(work, schedule,
                                    area * 64 / double(target.tensorMacs)));
    // A warpgroup that adds up fp8 sums leaves the tensor cores to its partner,
    // and they drain after each 64 rows.
    constexpr double kDrainClocks = 80;
    bool waits = work.traits.narrow == KernelTraits::Narrow::Float;
    double multiply = area * 64 / double(target.tensorMacs) * kMultiplyCost +
                      read * kReadPower + fetched * kFetchPower +
                      (waits ? area / columns / 64 * kDrainClocks : 0);
    return overlap(
        std::max({multiply * (schedule.workers.volume() == 2 ? 1
                              : waits                        ? 1.5
                                                             : kAloneCost),
                  read * kReadCost, kLeastClocks}),
        std::max(loading, kLoadLatency / double(schedule.stages - 1)));
  }

  /// What a launch costs before its first step, in microseconds.
  static double getStartTime(const Schedule &schedule, double busyShare) {
    constexpr double kLaunch = 0.213, kBlockLaunch = 0.44, kPairLaunch = 0.191,
                     kStageSetUp = 0.00323, kMulticastLaunch = 0.219,
                     kRelay = 8.44;
    return kLaunch + kBlockLaunch * busyShare +
           (schedule.workers.volume() == 2 ? kPairLaunch : 0) +
           kStageSetUp * double(schedule.stages) +
           (schedule.cluster.m * schedule.cluster.n > 1 ? kMulticastLaunch
                                                        : 0) +
           (schedule.streamK ? kRelay : 0);
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    constexpr double kTileClocks = 75, kTwoWarpsCost = 1.52, kHiddenCost = 1.65,
                     kBacklogShare = 0.628;
    constexpr double kIdleGain = 0.11, kMemoryCost = 0.798;
    const MNK &cluster = schedule.cluster;
    WgmmaLayout layout(work.traits, schedule);
    auto mhz = double(target.mhz), blocks = double(countBlocks(work, schedule));
    auto cores = double(getUsableCores(target, cluster.volume()));

    int64_t steps = ceilDiv(work.k, schedule.tile.k * cluster.k);
    double multiply =
        double(steps) * getStepClocks(work, schedule, layout, target) / mhz;
    double finish =
        (kTileClocks +
         (cluster.k > 1
              ? getExchangeClocks(work, schedule)
              : getChunkClocks(work, layout.chunks,
                               layout.accumulators /
                                   work.traits.countProducts()) *
                    (schedule.workers.volume() == 2 ? kTwoWarpsCost : 1))) /
        mhz;
    double exposed = layout.hasBacklog(work.epilogueOps) ? kBacklogShare : 1;
    double round =
        schedule.pingpong
            ? overlap(multiply, (multiply + finish * kHiddenCost) / 2)
            : multiply + finish * exposed;

    // The rounds before the last. One that leaves multiprocessors idle is
    // shorter, as the others get their power and bandwidth.
    double rounds = std::max(blocks / cores, 1.0);
    double full =
        std::lerp(std::ceil(rounds), rounds, schedule.streamK ? 1 : kIdleGain) -
        1;
    double memory = kMemoryCost * getMemoryTime(work, schedule, target) *
                    getSlowdown(target, blocks);
    return getStartTime(schedule, std::min(blocks / cores, 1.0)) +
           std::hypot(full * round + multiply, memory) + finish;
  }
};

} // namespace

const FamilyModel &bmm::getWgmmaModel() {
  static const WgmmaModel model;
  return model;
}
