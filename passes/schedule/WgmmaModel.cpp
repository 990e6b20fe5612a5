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
    bool half = work.traits.factors[0].half;
    if (!half && work.precision != Precision::TF32)
      return "wgmma takes f16 or bf16, or f32 with precision<tf32>";
    for (unsigned factor : {0, 1})
      if (!work.tensorMappable[factor] ||
          (!half && !work.traits.isKMajor(factor)))
        return "wgmma needs factors whose rows are contiguous (along K, for "
               "f32) and aligned to 16 bytes, or a repack";
    return std::nullopt;
  }

  Objection check(const Workload &work, const Schedule &schedule,
                  const Target &) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    int64_t depth = WgmmaLayout::kRowBytes / work.traits.factors[0].bytes;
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
    if (layout.accumulators > WgmmaLayout::kMaxAccumulators)
      return llvm::formatv("a thread would hold {0} sums, but has room for {1}",
                           layout.accumulators, WgmmaLayout::kMaxAccumulators)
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
    int64_t depth = WgmmaLayout::kRowBytes / work.traits.factors[0].bytes;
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
    // With half of them, the next kernel can start beside this one.
    Schedule light = schedule;
    light.stages = (room - target.sharedBytes / 2 - 1024) / layout.stageBytes;
    if (light.stages >= 3 && light.stages < schedule.stages &&
        !layout.movesRegisters &&
        work.countTiles(schedule.tile.m, schedule.tile.n) <= target.cores)
      yield(light);
    if (schedule.tile.m * schedule.tile.n < 128 * 96)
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

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    constexpr double kLaunch = 1.8, kSustainedClock = 0.85;
    constexpr double kLoadBytesPerClock = 56, kLoadLatency = 1400;
    constexpr double kStepClocks = 90, kTileClocks = 300;
    const MNK &tile = schedule.tile, &cluster = schedule.cluster;
    WgmmaLayout layout(work.traits, schedule);
    int64_t cores = getUsableCores(target, cluster.volume());
    auto rounds = double(ceilDiv(countBlocks(work, schedule), cores));
    if (schedule.streamK)
      rounds = double(countBlocks(work, schedule)) / double(cores) + 0.1;
    auto steps = double(ceilDiv(work.k, tile.k * cluster.k));

    // One step is four instructions for each 64 rows. Each reads its operands
    // from shared memory, at 128 bytes a clock.
    auto area = double(tile.m * tile.n);
    double multiply = area * 64 / double(target.tensorMacs);
    double read =
        area / double(layout.columns) / 64 * double(64 + layout.columns);
    double fetched = 0;
    for (const WgmmaLayout::Slabs &slabs : layout.slabs)
      fetched += double(slabs.getBytes()) / double(slabs.sharers);
    double step = overlap(std::max({multiply, read, kStepClocks}),
                          std::max(fetched / kLoadBytesPerClock,
                                   kLoadLatency / double(schedule.stages)));

    double storeOps = 0;
    for (ChunkLayout::Route route : layout.chunks.routes)
      storeOps += route == ChunkLayout::Route::Tma ? 2 : 12;
    double finish =
        kTileClocks + getExchangeClocks(schedule) +
        area / double(cluster.k) * (double(work.epilogueOps) + storeOps) / 100;
    double clocks =
        schedule.pingpong
            ? rounds * overlap(steps * step, (steps * step + finish) / 2) +
                  finish
            : rounds * (steps * step + finish);
    return kLaunch +
           overlap(clocks / (double(target.mhz) * kSustainedClock),
                   getDramTime(target, getDramBytes(work, schedule, target)));
  }
};

} // namespace

const FamilyModel &bmm::getWgmmaModel() {
  static const WgmmaModel model;
  return model;
}
