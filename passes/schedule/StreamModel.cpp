//===- StreamModel.cpp - Rules and costs of the stream family -------------===//

#include "passes/schedule/Model.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

constexpr int64_t kThreads = 256;

namespace {

class StreamModel : public FamilyModel {
  Objection checkProblem(const Workload &,
                         const Target &target) const override {
    if (!target.isGpu())
      return "stream needs a GPU";
    return std::nullopt;
  }

  Objection check(const Workload &work, const Schedule &schedule,
                  const Target &) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (schedule.pingpong || schedule.cluster.volume() > 1)
      return "stream has no pingpong and no clusters";
    if (!llvm::isPowerOf2_64(workers.volume()) ||
        workers.volume() < kWarpSize || workers.volume() > kThreads)
      return "stream's workers must be a power of two from 32 to 256";
    if (tile.k % workers.k)
      return "a stream tile's K must be a multiple of its workers' K";
    if (work.traits.factors.empty() && tile.k != 1)
      return "with no product, the tile's K must be 1";
    if (countRegisters(work, schedule) > 192)
      return "a thread would hold more than 192 registers of sums and operands";
    return std::nullopt;
  }

  static int64_t countRegisters(const Workload &work,
                                const Schedule &schedule) {
    const MNK &tile = schedule.tile;
    int64_t depth = tile.k / schedule.workers.k, area = tile.m * tile.n;
    int64_t bytes = area * work.traits.getSumBytes();
    for (const OperandTraits &factor : work.traits.factors)
      bytes += (factor.followsM ? tile.m : 1) * (factor.followsN ? tile.n : 1) *
               depth * factor.terms *
               std::max<int64_t>(factor.bytes, 4 / factor.vector);
    for (const OperandTraits &input : work.traits.inputs)
      bytes += area * std::max<int64_t>(input.bytes, 4 / input.vector);
    return bytes * schedule.stages / 4;
  }

  int64_t countBlocks(const Workload &work,
                      const Schedule &schedule) const override {
    return ceilDiv(work.countTiles(schedule.tile.m, schedule.tile.n),
                   schedule.workers.m * schedule.workers.n * schedule.stages);
  }

  /// Extents for a thread's tile: powers of two, and all of a short axis.
  static SmallVector<int64_t> getExtents(int64_t size, int64_t most) {
    SmallVector<int64_t> extents;
    for (int64_t extent = 1; extent <= most && extent < size; extent *= 2)
      extents.push_back(extent);
    if (size <= most)
      extents.push_back(size);
    return extents;
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    bool product = work.traits.factors.size() == 2;
    // With no thin side, a tile in shared memory is always better.
    if (product && std::min(work.m, work.n) > 32 && work.k > 16)
      return;
    for (int64_t m : getExtents(work.m, 8))
      for (int64_t n : getExtents(work.n, 8)) {
        if (work.k <= 16)
          for (int64_t cells : {1, 2, 4})
            yield({Family::Stream, {m, n, work.k}, {1, kThreads, 1}, cells});
        if (work.k > 8)
          addLanes(work, m, n, yield);
      }
  }

  /// Lanes along K lie next to each other where a factor is contiguous in K,
  /// and apart where one is in N.
  static void addLanes(const Workload &work, int64_t m, int64_t n,
                       function_ref<void(Schedule)> yield) {
    auto hasUnit = [&](Axis axis) {
      return llvm::any_of(
          work.traits.factors,
          [&](const OperandTraits &factor) { return factor.unit == axis; });
    };
    bool product = work.traits.factors.size() == 2;
    // A thin side is taken whole, so that the other factor is read once.
    if (product ? m < std::min<int64_t>(work.m, 4) &&
                      n < std::min<int64_t>(work.n, 4)
                : m > 1)
      return;
    for (int64_t depth : {4, 16}) {
      if (hasUnit(Axis::K) || !hasUnit(Axis::N))
        for (int64_t lanes : {8, 32, 256})
          if (lanes * depth < 4 * work.k)
            yield({Family::Stream,
                   {m, n, lanes * depth},
                   {kThreads / lanes, 1, lanes}});
      for (int64_t lanes : {1, 4, 8, 32})
        if (lanes * depth < 4 * work.k && (lanes == 1 || hasUnit(Axis::N)))
          yield({Family::Stream,
                 {m, n, lanes * depth},
                 {1, kThreads / lanes, lanes}});
    }
  }

  /// What one thread's access to an operand costs.
  struct Traffic {
    double instructions = 0;
    /// The 32-byte sectors that L1 looks up for it.
    double sectors = 0;
  };

  /// An access is coalesced as far as adjacent threads walk its unit axis.
  static Traffic getTraffic(const Workload &work, const Schedule &schedule,
                            const OperandTraits &operand, bool summed) {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    int64_t depth = summed ? tile.k / workers.k : 1;
    int64_t m = operand.followsM ? tile.m : 1,
            n = operand.followsN ? tile.n : 1;
    int64_t run = operand.unit == Axis::K             ? depth
                  : operand.unit == Axis::N           ? n
                  : operand.unit == Axis::M && summed ? m
                                                      : 1;
    int64_t vector = std::gcd(run, operand.vector);
    double instructions =
        double(m * n * depth * operand.terms) / double(vector);

    // The threads of a warp: lanes along K, then cells along N, then along M.
    int64_t lanes =
        summed ? std::clamp<int64_t>(kWarpSize / workers.n, 1, workers.k) : 1;
    int64_t cells =
        std::max(kWarpSize / workers.k, std::min(workers.n, kWarpSize));
    int64_t acrossN = std::min(cells, ceilDiv(work.n, tile.n));
    int64_t acrossM =
        std::min(ceilDiv(cells, acrossN), ceilDiv(work.m, tile.m));
    double distinct =
        double(lanes * cells) / double((operand.followsN ? 1 : acrossN) *
                                       (operand.followsM ? 1 : acrossM));
    // The elements from one thread's address to the next's, if rows are dense.
    int64_t row = operand.unit == Axis::K   ? work.k
                  : operand.unit == Axis::N ? work.n
                                            : work.m;
    int64_t gap = operand.unit == Axis::K && lanes > 1     ? vector
                  : operand.unit == Axis::N && acrossN > 1 ? n
                  : operand.unit == Axis::M && acrossN == 1 && lanes == 1 ? m
                  : lanes > 1 ? row
                              : row * m * n * depth / run;
    double spread =
        std::min(double(gap * operand.bytes) / 32, operand.unit ? 4.0 : 32.0);
    return {instructions,
            instructions * std::max(distinct * spread, 4.0) / kWarpSize};
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    constexpr double kLaunch = 1.3, kSustainedClock = 0.9, kLatency = 900;
    constexpr double kCellOps = 40, kLoadOps = 4, kStoreSectors = 3;
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    StreamLayout layout(work.traits, schedule);
    auto steps = double(ceilDiv(work.k, tile.k));
    auto area = double(tile.m * tile.n);

    // For one cell of one thread.
    double ops = kCellOps + area * double(work.epilogueOps), sectors = 0;
    double perStep = area * double(tile.k / workers.k) *
                     (work.traits.getSumBytes() == 8
                          ? double(target.f32Macs) / double(target.f64Macs)
                          : 1);
    for (const OperandTraits &factor : work.traits.factors) {
      Traffic traffic = getTraffic(work, schedule, factor, /*summed=*/true);
      double elements =
          double((factor.followsM ? tile.m : 1) *
                 (factor.followsN ? tile.n : 1) * tile.k / workers.k);
      perStep += traffic.instructions * kLoadOps + (factor.half ? elements : 0);
      sectors += steps * traffic.sectors;
    }
    ops += steps * perStep + area * 2 * std::log2(double(layout.lanesPerWarp));
    for (const OperandTraits &operand : llvm::concat<const OperandTraits>(
             work.traits.inputs, work.traits.outputs)) {
      Traffic traffic = getTraffic(work, schedule, operand, /*summed=*/false);
      ops += traffic.instructions * kLoadOps;
      bool stored = &operand >= work.traits.outputs.begin() &&
                    &operand < work.traits.outputs.end();
      sectors +=
          traffic.sectors * (stored ? kStoreSectors : 1) / double(workers.k);
    }

    int64_t perCore = ceilDiv(countBlocks(work, schedule), target.cores);
    int64_t registers = countRegisters(work, schedule) + 28;
    int64_t resident = std::clamp<int64_t>(
        std::min(65536 / registers, target.threads) / layout.threads, 1,
        perCore);
    auto cells = double(perCore * layout.threads * schedule.stages);
    double busy = cells * overlap(ops / double(target.f32Macs), sectors / 4);
    double waiting =
        double(perCore) / double(resident) *
        ((steps + 0.5) * kLatency + ops * double(schedule.stages) * 2 +
         (layout.laneGroups > 1 ? 4 * area * double(layout.laneGroups) : 0));
    double bytes = work.factorBytes[0] + work.factorBytes[1] + work.inputBytes +
                   work.outputBytes;
    return kLaunch + overlap(overlap(busy, waiting) /
                                 (double(target.mhz) * kSustainedClock),
                             getDramTime(target, bytes));
  }
};

} // namespace

const FamilyModel &bmm::getStreamModel() {
  static const StreamModel model;
  return model;
}
