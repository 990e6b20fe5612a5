//===- Cost.cpp - The time of a stream kernel -----------------------------===//

#include "passes/families/Costs.h"
#include "passes/families/stream/Stream.h"
#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/stream/Weights.inc"

namespace {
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

} // namespace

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
  bool summed = index < work.factors.size();
  int64_t depth = summed ? tile.k / workers.k : 1;
  int64_t m = operand.followsM ? tile.m : 1, n = operand.followsN ? tile.n : 1;
  bool turned = summed || (operand.followsN &&
                           index < work.factors.size() + work.inputs.size());
  int64_t run = operand.unit == Axis::K             ? depth
                : operand.unit == Axis::N           ? n
                : operand.unit == Axis::M && turned ? m
                                                    : 1;
  int64_t vector = std::gcd(run, operand.vector), runK = 1;
  for (const OperandTraits &factor : work.factors)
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
          ? std::pair(ceilDiv(cells, ceilDiv(work.n, tile.n)) * tile.m, work.m)
          : std::pair(tile.k, work.k);
  return double((run >= row ? row * StreamLayout::kMaxThreads : run) *
                factor.bytes);
}

/// What a map that transposes loses to short bursts, in bytes.
static double getTurningBytes(const Workload &work, const Schedule &schedule,
                              const StreamLayout &layout) {
  const MNK &tile = schedule.tile, &workers = schedule.workers;
  int64_t cells = workers.volume() * schedule.stages,
          across = layout.patches ? cells / workers.m
                                  : std::min(cells, ceilDiv(work.n, tile.n));
  auto volume = double(work.batch * work.m * work.n),
       rows = double(std::min(cells / across * tile.m, work.m));
  double bytes = 0;
  for (auto [input, pitches] : llvm::zip(work.inputs, work.pitches))
    if (input.unit == Axis::M && input.followsN &&
        (pitches[0] || work.batch == 1))
      bytes += volume * (kTurnedLoadBytes / rows +
                         (across * tile.n < work.n
                              ? kTurnedStoreBytes / double(across * tile.n)
                              : 0));
  return bytes;
}

/// In f32 instructions.
static double getFmaCost(const Workload &work, const Target &target) {
  return work.getSumBytes() == 8
             ? double(target.f32Macs) / double(target.f64Macs)
             : 1;
}

double bmm::estimateStream(const Workload &work, const Schedule &schedule,
                           int64_t blockCount, const Target &target) {
  const MNK &tile = schedule.tile, &workers = schedule.workers;
  StreamLayout layout(work, schedule);
  auto steps = double(ceilDiv(work.k, tile.k) *
                      std::max<int64_t>(work.countProducts(), 1)),
       area = double(layout.rows * tile.n);
  double depth = double(tile.k) / double(workers.k);

  // For one cell of each of a warp's threads. One warp of a group finishes
  // it.
  double finishing = 1 / double(layout.laneGroups);
  double ops = kCellOps +
               steps * (kStepOps + area * depth * getFmaCost(work, target)) +
               area * (kShuffleOps * std::log2(double(layout.lanesPerWarp)) +
                       double(work.epilogueOps) * kEpilogueCost * finishing);
  // A reduction of the prologue is like a product with one column.
  auto passes = double(work.factorReductions);
  ops += passes * double(layout.rows) *
         (double(ceilDiv(work.k, tile.k)) * depth * kTermOps + kPassOps +
          kShuffleOps * std::log2(double(workers.k)));
  double l1 = 0, link = 0;
  size_t factors = work.factors.size(), read = factors + work.inputs.size();
  for (auto [index, operand] :
       llvm::enumerate(llvm::concat<const OperandTraits>(
           work.factors, work.inputs, work.outputs))) {
    Traffic traffic = getTraffic(work, schedule, index, operand);
    double times = index < factors ? steps : finishing;
    double elements = double((operand.followsM ? tile.m : 1) *
                             (operand.followsN ? tile.n : 1)) *
                      (index < factors ? depth : 1);
    ops +=
        times * (traffic.instructions * kLoadOps *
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
    link +=
        times * (index >= read
                     ? traffic.instructions * (traffic.lines * kRequestClocks +
                                               traffic.sectors * kStoreClocks)
                     : traffic.footprint * kFetchClocks *
                           (shared && !largest ? kSharedFetch : 1));
  }

  auto blocks = double(blockCount), cells = double(schedule.stages);
  // Threads share tiny matrices through L1, where those of many cells displace
  // each other.
  if (factors == 2 && work.k <= tile.k && workers.k == 1)
    l1 *= 1 + kDisplaced * (cells - 1) * depth;
  double perCore = std::ceil(blocks / double(target.cores));
  double registers =
      kRegisterShare * double(layout.registers) + kOtherRegisters;
  int64_t room = std::min(int64_t(kRegisterFile / registers), target.threads) /
                 layout.threads;
  // Blocks go wherever the kernel before leaves room first. Where all fit at
  // once, no later ones even that out.
  double crowd = std::clamp(double(room), perCore, 3 * perCore) - perCore;
  double busy = (1 + kCrowding * crowd / perCore) * perCore *
                (kBlockClocks + double(layout.threads) / kWarpSize * cells *
                                    overlap(ops * kIssueCost * kWarpSize /
                                                double(target.f32Macs),
                                            overlap(l1, link)));
  double life =
      steps * kLatency +
      passes * double(ceilDiv(work.k, tile.k)) * kPassLatency +
      (l1 + link) * cells * kMemoryLatency + kFinishLatency +
      ops * cells * kOpLatency +
      (layout.laneGroups > 1 ? kGroupLatency * area * double(layout.laneGroups)
                             : 0);
  double waiting =
      std::ceil(perCore / double(std::max<int64_t>(room, 1))) * life;
  double bytes = work.inputBytes - work.cachedBytes +
                 (work.partial ? 0 : work.outputBytes * kWriteCost);
  for (auto [index, factor] : llvm::enumerate(work.factors))
    bytes += work.factorBytes[index] *
             (1 + kBurstBytes / getBurst(work, schedule, factor));
  if (work.factors.empty())
    bytes += getTurningBytes(work, schedule, layout);
  auto mhz = double(target.mhz);
  // The last blocks have the memory to themselves, but not the loads in flight
  // to use it.
  double tail = kTail * life +
                kLastBlock * link * cells * double(layout.threads) / kWarpSize;
  return kLaunch + kDepthTime * std::log2(depth) + tail / mhz +
         overlap(
             overlap(busy, waiting) / mhz,
             getDramTime(target, bytes) *
                 getSlowdown(target, std::min(blocks, double(target.cores))));
}

double bmm::estimatePacked(const Workload &work, const Schedule &schedule,
                           int64_t blockCount, const Target &target) {
  // A sweep times an op alone, and so cannot fit these. They are from the
  // layers of decoders with 0.5 to 8 billion weights. Times are in
  // microseconds.
  constexpr double kHeadStart = 0.9, kDramCost = 0.975, kLhsCost = 0.12,
                   kBlockTime = 0.1, kExposedBlocks = 12,
                   kTailPerKilobyte = 0.015, kBlockOps = 150, kSumOps = 4;
  const MNK &tile = schedule.tile;
  StreamLayout layout(work, schedule);
  auto rows = double(layout.rows),
       columns = double(tile.n * work.countProducts()),
       depth = double(tile.k) / double(schedule.workers.k),
       perCore = double(blockCount) / double(target.cores);
  auto convert = [&](const OperandTraits &factor) {
    return factor.converted ? double(work.prologueOps) : factor.half;
  };
  double ops = kBlockOps +
               rows * columns * (depth * getFmaCost(work, target) + kSumOps) +
               rows * depth *
                   (convert(work.factors[0]) +
                    kTermOps * double(work.factorReductions)) +
               columns * depth * convert(work.factors[1]);
  double issue = perCore * double(layout.threads) * ops * kIssueCost /
                 double(target.f32Macs * target.mhz);
  double memory = getDramTime(target, work.factorBytes[1] + work.inputBytes) *
                  kDramCost * (1 + kLhsCost * rows / columns);
  return std::max(
      overlap(memory, issue) + kBlockTime * std::min(perCore, kExposedBlocks) +
          kTailPerKilobyte * double(layout.sharedBytes) / 1024 - kHeadStart,
      2 * kLaunch + kTailPerKilobyte * double(layout.sharedBytes) / 1024);
}
