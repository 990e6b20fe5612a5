//===- RowModel.cpp - Rules and costs of the row family -------------------===//

#include "passes/schedule/Model.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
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
    for (int64_t threads = 1; threads <= 1024; threads *= 2)
      for (int64_t elements : {1, 4, 7, 8, 13, 16, 24, 32, 40, 48}) {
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

  int64_t countBlocks(const Workload &work,
                      const Schedule &schedule) const override {
    return ceilDiv(work.batch * work.m, schedule.tile.m) * schedule.cluster.n;
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    // What does not fit in one step is read and computed again for each pass.
    constexpr double kPasses = 3, kLaunch = 0.8, kLatency = 700, kRowOps = 60,
                     kShuffleOps = 6, kBarrierOps = 40, kClusterOps = 60,
                     kRereadShare = 0.4, kExposedShare = 0.1,
                     kClusterCost = 1.02;
    int64_t length = schedule.tile.n * schedule.cluster.n;
    RowLayout layout(work.traits, schedule);
    int64_t span = work.n + (layout.skewed ? layout.run - 1 : 0);
    double steps =
        1 + (target.isGpu() ? kPasses : 1) * double(ceilDiv(span, length) - 1);
    int64_t perElement =
        work.epilogueOps + (layout.skewed ? 4 : 2) + 12 / layout.run;
    auto mhz = double(target.mhz);
    double perCore = double(ceilDiv(countBlocks(work, schedule), target.cores));
    if (!target.isGpu())
      return perCore *
             (kRowOps +
              steps * (kPasses * 4 +
                       double(4 * layout.elements * work.epilogueOps) /
                           double(target.isa->vectorBytes))) /
             mhz;

    double ops = kRowOps + steps * double(layout.elements * perElement) +
                 kShuffleOps * std::log2(double(schedule.workers.n)) +
                 (layout.warpsPerRow > 1 ? kBarrierOps : 0) +
                 (schedule.cluster.n > 1 ? kClusterOps : 0);
    double reread = kRereadShare * (kPasses - 1) *
                    std::max(1 - double(length) / double(work.n), 0.0);
    // A row's threads should take whole lines at a time.
    double scatter = std::max(
        1.0, 32 / double(std::min(schedule.workers.n * layout.run, work.n)));
    auto room =
        double(std::min(layout.blocksPerCore, target.threads / layout.threads));
    double busy = perCore * double(layout.threads) * ops * scatter /
                  double(target.f32Macs);
    double waiting =
        std::max(perCore / room, 1.0) * (steps * kLatency + 2 * ops);
    // The fewer blocks share a multiprocessor, the less one's work hides the
    // others' loads. A cluster starts only when all its blocks have room.
    return kLaunch + kExposedShare * busy / room / mhz +
           (schedule.cluster.n > 1 ? kClusterCost : 1) *
               overlap(overlap(busy, waiting) / mhz,
                       getDramTime(target, work.inputBytes * (1 + reread) +
                                               work.outputBytes));
  }
};
} // namespace

const FamilyModel &bmm::getRowModel() {
  static const RowModel model;
  return model;
}
