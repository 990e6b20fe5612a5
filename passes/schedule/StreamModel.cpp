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
    int64_t bytes = area * work.traits.getSumBytes() *
                    std::max<int64_t>(work.traits.countProducts(), 1);
    for (const OperandTraits &factor : work.traits.factors)
      bytes += (factor.followsM ? tile.m : 1) * (factor.followsN ? tile.n : 1) *
               depth * factor.terms *
               std::max<int64_t>(factor.converted ? 4 : factor.bytes,
                                 4 / factor.vector);
    for (const OperandTraits &input : work.traits.inputs)
      bytes += area * std::max<int64_t>(input.bytes, 4 / input.vector);
    return bytes * schedule.stages / 4;
  }

  int64_t countBlocks(const Workload &work,
                      const Schedule &schedule) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (StreamLayout(work.traits, schedule).patches)
      return work.countTiles(tile.m * workers.m,
                             tile.n * workers.n * schedule.stages);
    return ceilDiv(work.countTiles(tile.m, tile.n),
                   workers.m * workers.n * schedule.stages);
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
    addPatches(work, yield);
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

  /// A patch for an op that transposes: each warp reads whole sectors down its
  /// columns, and writes them along its rows.
  static void addPatches(const Workload &work,
                         function_ref<void(Schedule)> yield) {
    if (!work.traits.factors.empty() ||
        llvm::none_of(work.traits.inputs, [](const OperandTraits &input) {
          return input.unit == Axis::M && input.followsN;
        }))
      return;
    int64_t run = 16 / work.traits.outputs[0].bytes;
    for (int64_t across : {2, 4, 8})
      for (int64_t cells : {2, 4})
        yield({Family::Stream,
               {1, run, 1},
               {kThreads / across, across, 1},
               cells});
  }

  /// What a warp's accesses to an operand cost, for a cell each and one step.
  struct Traffic {
    double instructions;
    /// The 128-byte lines and the 32-byte sectors that one instruction touches.
    double lines, sectors;
    /// The sectors that all of them touch, each counted once.
    double footprint;
  };

  /// `count` places, `pitch` bytes apart.
  struct Repeat {
    double count, pitch;
  };

  /// The units of `size` bytes that cover a run of `bytes`, repeated.
  static double cover(double size, double bytes,
                      MutableArrayRef<Repeat> repeats) {
    llvm::sort(repeats, [](Repeat a, Repeat b) { return a.pitch < b.pitch; });
    double units = std::ceil(bytes / size);
    for (auto [count, pitch] : repeats) {
      bytes += (count - 1) * pitch;
      units = std::min(units * count, std::ceil(bytes / size));
    }
    return units;
  }

  static Traffic getTraffic(const Workload &work, const Schedule &schedule,
                            size_t index, const OperandTraits &operand) {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    bool summed = index < work.traits.factors.size();
    int64_t depth = summed ? tile.k / workers.k : 1;
    int64_t m = operand.followsM ? tile.m : 1,
            n = operand.followsN ? tile.n : 1;
    int64_t run = operand.unit == Axis::K             ? depth
                  : operand.unit == Axis::N           ? n
                  : operand.unit == Axis::M && summed ? m
                                                      : 1;
    int64_t vector = std::gcd(run, operand.vector), runK = 1;
    for (const OperandTraits &factor : work.traits.factors)
      runK = std::max(
          runK, factor.unit == Axis::K ? std::gcd(depth, factor.vector) : 1);

    // A warp has lanes along K, and cells along N, then M, then the batch.
    int64_t lanes = std::clamp<int64_t>(kWarpSize / workers.n, 1, workers.k);
    double cells = double(kWarpSize) / double(lanes);
    double acrossN = std::min(cells, double(workers.m > 1 && workers.n > 1
                                                ? workers.n
                                                : ceilDiv(work.n, tile.n)));
    double acrossM = std::min(cells / acrossN, double(ceilDiv(work.m, tile.m)));
    auto [pitchB, pitchM, pitchN, pitchK] = work.pitches[index];
    Repeat repeats[] = {{cells / acrossN / acrossM, pitchB},
                        {acrossM, pitchM * double(tile.m)},
                        {acrossN, pitchN * double(tile.n)},
                        {summed ? double(lanes) : 1, pitchK * double(runK)}};
    Repeat all[] = {repeats[0],
                    {acrossM * double(m), pitchM},
                    {acrossN * double(n), pitchN},
                    {summed ? double(lanes * depth) : 1, pitchK}};
    auto bytes = double(vector * operand.bytes), terms = double(operand.terms);
    return {double(m * n * depth) / double(vector) * terms,
            cover(128, bytes, repeats), cover(32, bytes, repeats),
            cover(32, double(operand.bytes), all) * terms};
  }

  /// The adjacent bytes of a factor that a block reads at once. DRAM is slower
  /// when they are few.
  static double getBurst(const Workload &work, const Schedule &schedule,
                         const OperandTraits &factor) {
    const MNK &tile = schedule.tile;
    int64_t cells = schedule.workers.m * schedule.workers.n;
    auto [run, row] =
        factor.unit == Axis::N ? std::pair(cells * tile.n, work.n)
        : factor.unit == Axis::M
            ? std::pair(ceilDiv(cells, ceilDiv(work.n, tile.n)) * tile.m,
                        work.m)
            : std::pair(tile.k, work.k);
    return double((run >= row ? row * kThreads : run) * factor.bytes);
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    // Instructions of a warp.
    constexpr double kCellOps = 6.12, kLoadOps = 5.54, kStepOps = 24,
                     kEpilogueCost = 0.392, kOneStepShare = 0.608,
                     kShuffleOps = 5.29, kIssueCost = 1.39;
    // Clocks of a multiprocessor's L1 and of its link to L2.
    constexpr double kAccessClocks = 0.522, kLineClocks = 0.539,
                     kFetchClocks = 0.471, kStoreClocks = 0.0798;
    constexpr double kRequestClocks = 4.4, kBurstBytes = 19.9;
    constexpr double kSharedFetch = 0.0267, kBlockClocks = 109;
    // Clocks of one warp.
    constexpr double kLaunch = 0.822, kLatency = 299, kFinishLatency = 12.2,
                     kMemoryLatency = 4.51, kOpLatency = 2.78,
                     kGroupLatency = 22.3;
    constexpr double kWriteCost = 0.85, kTail = 0.103, kRegisterShare = 1.12,
                     kOtherRegisters = 36.2;
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    StreamLayout layout(work.traits, schedule);
    auto steps = double(ceilDiv(work.k, tile.k) *
                        std::max<int64_t>(work.traits.countProducts(), 1)),
         area = double(tile.m * tile.n);
    double depth = double(tile.k) / double(workers.k);
    double rate = work.traits.getSumBytes() == 8
                      ? double(target.f32Macs) / double(target.f64Macs)
                      : 1;

    // For one cell of each of a warp's threads. One warp of a group finishes
    // it.
    double finishing = 1 / double(layout.laneGroups);
    double ops = kCellOps + steps * (kStepOps + area * depth * rate) +
                 area * (kShuffleOps * std::log2(double(layout.lanesPerWarp)) +
                         double(work.epilogueOps) * kEpilogueCost * finishing);
    double l1 = 0, link = 0;
    size_t factors = work.traits.factors.size(),
           read = factors + work.traits.inputs.size();
    for (auto [index, operand] :
         llvm::enumerate(llvm::concat<const OperandTraits>(
             work.traits.factors, work.traits.inputs, work.traits.outputs))) {
      Traffic traffic = getTraffic(work, schedule, index, operand);
      double times = index < factors ? steps : finishing;
      double elements = double((operand.followsM ? tile.m : 1) *
                               (operand.followsN ? tile.n : 1)) *
                        (index < factors ? depth : 1);
      ops += times *
             (traffic.instructions * kLoadOps *
                  (work.k <= tile.k && workers.k == 1 ? kOneStepShare : 1) +
              elements * (operand.converted ? double(work.prologueOps)
                                            : operand.half));
      l1 += times * traffic.instructions *
            std::max(kAccessClocks, traffic.lines * kLineClocks);
      // A block's warps find in L1 what they share. Stores go through to L2.
      bool shared = workers.k <= kWarpSize && workers.n == 1 &&
                    (!operand.followsM || !operand.followsN);
      bool largest = index < factors &&
                     work.factorBytes[index] >= work.factorBytes[1 - index];
      link += times *
              (index >= read
                   ? traffic.instructions * (traffic.lines * kRequestClocks +
                                             traffic.sectors * kStoreClocks)
                   : traffic.footprint * kFetchClocks *
                         (shared && !largest ? kSharedFetch : 1));
    }

    auto blocks = double(countBlocks(work, schedule)),
         cells = double(schedule.stages);
    double perCore = std::ceil(blocks / double(target.cores));
    double registers = kRegisterShare * double(countRegisters(work, schedule)) +
                       kOtherRegisters;
    int64_t room =
        std::min(int64_t(65536 / registers), target.threads) / layout.threads;
    double busy =
        perCore * (kBlockClocks + double(layout.threads) / kWarpSize * cells *
                                      overlap(ops * kIssueCost * kWarpSize /
                                                  double(target.f32Macs),
                                              overlap(l1, link)));
    double life = steps * kLatency + (l1 + link) * cells * kMemoryLatency +
                  kFinishLatency + ops * cells * kOpLatency +
                  (layout.laneGroups > 1
                       ? kGroupLatency * area * double(layout.laneGroups)
                       : 0);
    double waiting =
        std::ceil(perCore / double(std::max<int64_t>(room, 1))) * life;
    double bytes = work.inputBytes - work.cachedBytes +
                   (work.partial ? 0 : work.outputBytes * kWriteCost);
    for (auto [index, factor] : llvm::enumerate(work.traits.factors))
      bytes += work.factorBytes[index] *
               (1 + kBurstBytes / getBurst(work, schedule, factor));
    auto mhz = double(target.mhz);
    return kLaunch + kTail * life / mhz +
           overlap(
               overlap(busy, waiting) / mhz,
               getDramTime(target, bytes) *
                   getSlowdown(target, std::min(blocks, double(target.cores))));
  }
};

} // namespace

const FamilyModel &bmm::getStreamModel() {
  static const StreamModel model;
  return model;
}
