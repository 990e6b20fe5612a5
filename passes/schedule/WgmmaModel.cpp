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
    constexpr double kRowOps = 3.9, kOpCost = 0.5, kWaitClocks = 170;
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
    constexpr double kMultiplyCost = 0.965, kReadPower = 0.0419,
                     kFetchPower = 0.000957, kReadCost = 1.57;
    constexpr double kBytesPerClock = 688, kRowClocks = 2.3,
                     kMulticastCost = 8.81;
    constexpr double kLoadLatency = 2180, kLeastClocks = 191,
                     kAloneCost = 0.885;
    const MNK &tile = schedule.tile;
    // A step is four instructions for each 64 rows. Each reads its operands
    // from shared memory, at 128 bytes a clock.
    auto area = double(tile.m * tile.n * work.traits.countProducts());
    auto columns = double(layout.columns * layout.slabs[1].copies);
    double read = area / columns / 64 * (64 + columns);
    double fetched = 0, loading = 0;
    for (auto [slabs, inside] :
         llvm::zip(layout.slabs, std::array{double(work.m) / double(tile.m),
                                            double(work.n) / double(tile.n)})) {
      double bytes = double(slabs.getBytes() * slabs.copies) *
                     std::min(inside, 1.0),
             own = 1 / double(slabs.sharers);
      fetched += bytes * own;
      loading +=
          bytes / kBytesPerClock * (own + kMulticastCost * (1 - own)) +
          double(slabs.rows * slabs.count * slabs.copies) * own * kRowClocks;
    }
    if (layout.convertsLhs)
      loading = overlap(
          loading, getConvertClocks(work, schedule,
                                    area * 64 / double(target.tensorMacs)));
    // A warpgroup that adds up fp8 sums leaves the tensor cores to its partner.
    bool waits = work.traits.narrow == KernelTraits::Narrow::Float;
    double multiply = area * 64 / double(target.tensorMacs) * kMultiplyCost +
                      read * kReadPower + fetched * kFetchPower;
    return overlap(
        std::max({multiply * (schedule.workers.volume() == 2 ? 1
                              : waits                        ? 1.5
                                                             : kAloneCost),
                  read * kReadCost, kLeastClocks}),
        std::max(loading, kLoadLatency / double(schedule.stages - 1)));
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    constexpr double kLaunch = 0.733, kMulticastLaunch = 1.72, kRelay = 8.96,
                     kStageSetUp = 0.00643, kBacklogCost = 0.0695;
    constexpr double kTileClocks = 282, kTwoWarpsCost = 1.56,
                     kHiddenCost = 1.61, kExposedCost = 0.0267;
    const MNK &cluster = schedule.cluster;
    WgmmaLayout layout(work.traits, schedule);
    auto mhz = double(target.mhz), blocks = double(countBlocks(work, schedule));
    auto cores = double(getUsableCores(target, cluster.volume()));

    double multiply = double(ceilDiv(work.k, schedule.tile.k * cluster.k)) *
                      getStepClocks(work, schedule, layout, target) / mhz;
    double finish =
        (kTileClocks +
         (cluster.k > 1
              ? getExchangeClocks(work, schedule)
              : getChunkClocks(work, layout.chunks,
                               layout.accumulators /
                                   work.traits.countProducts()) *
                    (schedule.workers.volume() == 2 ? kTwoWarpsCost : 1))) /
        mhz;
    double round = !schedule.pingpong
                       ? multiply + finish
                       : overlap(multiply + finish * kExposedCost,
                                 (multiply + finish * kHiddenCost) / 2);
    // Rounds in which every multiprocessor has a tile, and then the last one.
    double full =
        schedule.streamK ? blocks / cores - 1 : std::ceil(blocks / cores) - 1;
    double memory = getMemoryTime(work, schedule, target),
           share = full * cores / blocks;
    // A block's first stage queues up behind the other blocks' later ones.
    double backlog =
        std::min(blocks, cores) *
        double(layout.stageBytes *
               std::min(schedule.stages,
                        ceilDiv(work.k, schedule.tile.k * cluster.k)));
    return kLaunch + kStageSetUp * double(schedule.stages) +
           kBacklogCost * std::min(getDramTime(target, backlog), memory) +
           (cluster.m * cluster.n > 1 ? kMulticastLaunch : 0) +
           (schedule.streamK ? kRelay : 0) +
           overlap(full * round, memory * share) +
           overlap(multiply, memory * (1 - share)) + finish;
  }
};

} // namespace

const FamilyModel &bmm::getWgmmaModel() {
  static const WgmmaModel model;
  return model;
}
