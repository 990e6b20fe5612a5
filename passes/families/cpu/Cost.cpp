//===- Cost.cpp - The time that a schedule takes on a CPU -----------------===//

#include "passes/families/cpu/Cost.h"

#include "passes/families/cpu/Layout.h"
#include "passes/lower/cpu/Turntable.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/cpu/Weights.inc"

constexpr int64_t kL1Bytes = 32 << 10;

int64_t bmm::getTinyRows(const Workload &work) {
  return work.m <= kTinySize ? work.m : 1;
}

namespace {

/// The clocks that one schedule takes.
class Cost {
public:
  Cost(const Workload &work, const Schedule &schedule, const Target &target)
      : work(work), schedule(schedule), tile(schedule.tile), target(target),
        layout(work, schedule, target), rows(ceilDiv(work.m, tile.m)),
        panels(ceilDiv(work.n, layout.block.n)),
        passes(ceilDiv(work.k, layout.block.k)),
        columns(std::min(work.n, layout.block.n)),
        depth(std::min(work.k, layout.block.k)) {}

  /// On one thread.
  double getSerial() const {
    double busy = layout.core == CpuCore::Map     ? getMap()
                  : layout.core == CpuCore::Batch ? getBatch()
                                                  : getTiles() + getEpilogue();
    return overlap(busy, getTraffic()) + getPacking(0) + getPacking(1);
  }

  /// On the target's cores, if they are worth waking.
  double getParallel() const {
    double serial = getSerial();
    int64_t blocks = layout.core == CpuCore::Batch ? countGroups()
                                                   : work.batch * panels * rows;
    int64_t threads = std::min(target.cores, blocks);
    // Threads that share a panel of the rhs each pack it.
    double repeats =
        std::max(double(threads) / double(work.batch * panels) - 1, 0.0);
    double share = double(ceilDiv(blocks, threads)) / double(blocks);
    // A narrow last panel only makes its own thread finish early.
    if (work.batch < threads && layout.core != CpuCore::Batch)
      share *= double(panels * columns) / double(std::max<int64_t>(work.n, 1));
    return std::min(serial,
                    (serial + repeats * getPacking(1)) * share + kWakeClocks);
  }

private:
  int64_t getWordBytes() const { return work.getSumBytes(); }
  double count(int64_t m, int64_t n) const {
    return double(work.batch) * double(m) * double(n);
  }

  int64_t countGroups() const {
    return ceilDiv(work.batch * (work.m / getTinyRows(work)), schedule.stages);
  }

  /// To move one vector of `operand` along `axis`.
  double getMove(const OperandTraits &operand, Axis axis, int64_t lanes) const {
    bool follows = axis == Axis::M ? operand.followsM : operand.followsN;
    return follows && operand.unit != axis ? double(lanes) : 1;
  }

  /// To finish one vector of sums.
  double getFinish(Axis axis, int64_t lanes) const {
    double clocks = kFinishClocks + kOpCost * double(work.epilogueOps) / kFmas;
    for (const OperandTraits &input : work.inputs)
      clocks += getMove(input, axis, lanes);
    for (const OperandTraits &output : work.outputs)
      clocks += kStoreClocks * getMove(output, axis, lanes);
    return clocks;
  }

  /// To move a map's run of `operand`. With `turns`, the kernel takes `steps`
  /// along `axis` on a turntable.
  double getRun(const OperandTraits &operand, bool turns, Axis axis,
                int64_t steps) const {
    auto vectors = double(tile.n * tile.k) / double(layout.lanes);
    Axis lanes = tile.k > 1 ? Axis::K : Axis::N;
    cpu::Walk walk{axis, lanes, tile.n};
    if (turns && walk.turns(operand))
      return vectors +
             walk.estimateClocks(operand, steps, target.isa->vectorBytes) /
                 double(steps);
    return operand.follows(lanes) && operand.unit != lanes
               ? kGatherClocks * double(tile.n * tile.k)
               : vectors;
  }

  double getMap() const {
    auto vectors = double(tile.n * tile.k) / double(layout.lanes);
    double run =
        kMapRunClocks +
        (tile.k > 1 ? 1 : vectors) *
            (kFinishClocks + kOpCost * double(work.epilogueOps) / kFmas);
    for (const OperandTraits &operand :
         llvm::concat<const OperandTraits>(work.inputs, work.outputs))
      run += tile.k > 1 ? 1 : getRun(operand, tile.m > 1, Axis::M, work.m);
    if (!work.factors.empty()) {
      double step = 2;
      for (const OperandTraits &operand :
           llvm::concat<const OperandTraits>(work.factors, work.modifiers[0]))
        step += getRun(operand, layout.packs[0], Axis::K, work.k);
      if (work.factors[0].converted)
        step += vectors * kOpCost * double(work.prologueOps) / kFmas;
      run += double(ceilDiv(work.k, tile.k)) * std::max(step, kFmaLatency) +
             kFmaLatency * llvm::Log2_64(tile.k);
    }
    return count(work.m, panels) * kMapRowClocks +
           count(work.m, ceilDiv(work.n, tile.n)) * run;
  }

  double getBatch() const {
    int64_t m = getTinyRows(work), outputs = m * work.n;
    // A shuffle takes two vectors, and each further one needs another.
    double shuffles = 0;
    for (int64_t elements : {m * work.k, work.m == m ? work.k * work.n : 1})
      shuffles += std::max(1.0, double(elements) / double(outputs));
    auto vectors = double(ceilDiv(schedule.stages * outputs, layout.lanes));
    // An operand that does not lie as the sums do is moved row by row.
    bool flat = llvm::all_of(
        llvm::concat<const OperandTraits>(work.inputs, work.outputs),
        [&](const OperandTraits &x) {
          return (x.followsM || work.m == 1) &&
                 (work.n == 1 || x.unit == Axis::N);
        });
    double runs = flat ? vectors : double(schedule.stages * m);
    int64_t width = flat ? 1 : work.n;
    return double(countGroups()) *
           (kGroupClocks + vectors * double(work.k) * shuffles / kShuffles +
            runs * getFinish(Axis::N, width));
  }

  /// The clocks for a byte of a factor that is read in place with long strides.
  /// It defeats the caches, and most of all if its lines share a few sets.
  double getScattering(unsigned factor) const {
    constexpr int64_t kPage = 4096, kSets = 1024;
    double pitch = along(work.pitches[factor], Axis::K);
    if (layout.packs[factor] || work.factors[factor].unit == Axis::K ||
        depth <= CpuLayout::kShortPass || pitch * double(depth) <= kL1Bytes)
      return 0;
    // Lines that lie alike in their pages crowd into a part of L2.
    int64_t period = std::gcd(int64_t(pitch), kPage);
    return 1 / (factor && period * depth > target.l2Bytes ? kEvictedBytes
                : period >= kSets                         ? kAliasedBytes
                : pitch >= kPage                          ? kPagedBytes
                                                          : kScatteredBytes);
  }

  /// The share of an outer product's vectors that lie in two lines.
  double countStraddles() const {
    auto bytes = double(layout.lanes * work.factors[1].bytes);
    return layout.core == CpuCore::Outer && !layout.packs[1] &&
                   std::fmod(along(work.pitches[1], Axis::K), bytes) != 0
               ? bytes / CpuLayout::kLineBytes
               : 0;
  }

  /// One turn of the innermost loop, with `vectors` vectors along N.
  double getStep(int64_t vectors) const {
    bool dot = layout.core == CpuCore::Dot;
    double unroll = dot ? double(tile.k) / double(layout.lanes) : 1;
    double fmas = double(tile.m * vectors) * unroll;
    auto getLoads = [&](unsigned factor, int64_t count) {
      bool widens = work.factors[factor].half && !layout.packs[factor] &&
                    layout.pair == 1;
      return double(count) * unroll * (widens ? kWidenLoads : 1);
    };
    double loads = getLoads(0, tile.m) + getLoads(1, vectors);
    auto vectorBytes = double(layout.lanes * getWordBytes());

    double lhs = getScattering(0) * 2 * CpuLayout::kLineBytes,
           rhs = getScattering(1) *
                 (double(vectors) * vectorBytes + CpuLayout::kLineBytes),
           fetch = kScatteredLhsCost * lhs + rhs;
    if (rhs == 0 && columns * depth * getWordBytes() > kL1Bytes)
      fetch += double(vectors) * unroll * vectorBytes / kPanelBytes;
    double stalls = kExposedLoadCost * loads + kExposedFetchCost * fetch +
                    kExposedLhsCost * lhs + kExposedRhsCost * rhs +
                    kStraddleClocks * double(vectors) * countStraddles();

    double spills = tile.m > 6 && !work.tinyBatch ? kSpillClocks : 0;
    return std::max({kMultiplyCost * fmas / kFmas, loads / kLoads, fetch,
                     layout.pair == 2 ? kPairLatency : kFmaLatency,
                     kIssueCost * (fmas + loads + 2) / kInstructions}) +
           stalls + spills;
  }

  double getTiles() const {
    bool dot = layout.core == CpuCore::Dot;
    auto getTile = [&](int64_t vectors) {
      // Each pass stores its sums, after it has added up the lanes of a dot.
      double ending =
          double(tile.m * vectors) * (dot ? kDotSumClocks : kSumClocks) +
          (dot ? kDotRowClocks * double(tile.m) : 0);
      int64_t steps =
          dot ? work.k / tile.k + ceilDiv(work.k % tile.k, layout.lanes)
              : ceilDiv(work.k, tile.k);
      return double(steps) * getStep(vectors) +
             double(passes) * (kTileClocks + ending);
    };
    // What is left of a row takes tiles that are one vector wide.
    int64_t width = dot ? tile.n : tile.n / layout.lanes;
    int64_t vectors = ceilDiv(work.n, dot ? 1 : layout.lanes);
    int64_t whole = dot ? ceilDiv(vectors, width) : vectors / width;
    bool masks = !dot && !layout.packs[1] && work.n % layout.lanes;
    return count(rows, whole) * getTile(width) +
           count(rows, masks ? work.k : 0) * kMaskClocks +
           // The first tile of a row waits for each line of a scattered lhs.
           count(rows, panels * work.k) * getScattering(0) * kFirstTileBytes +
           count(rows, dot ? 0 : vectors % width) * getTile(1) +
           count(rows, panels * passes) *
               (kRowClocks + (work.tinyBatch ? 0 : kPrefetchClocks));
  }

  double getEpilogue() const {
    int64_t lanes = target.isa->vectorBytes / getWordBytes();
    if (layout.outputAxis == Axis::M)
      return count(ceilDiv(work.m, lanes), work.n) *
             (getFinish(Axis::M, lanes) + kTurnClocks * double(lanes));
    return count(work.m, ceilDiv(work.n, std::min(lanes, columns))) *
           getFinish(Axis::N, lanes);
  }

  double getBytes() const {
    return work.factorBytes[0] + work.factorBytes[1] + work.inputBytes +
           work.outputBytes;
  }

  /// How much longer than in one piece it takes to read a factor from memory,
  /// if a block cuts its lines short.
  double getCutting(unsigned factor) const {
    const OperandTraits &source = work.factors[factor];
    auto [piece, line] = source.unit == Axis::K ? std::pair(depth, work.k)
                         : factor ? std::pair(columns, work.n)
                                  : std::pair(layout.strip, work.m);
    return piece < line ? 1 + kRestartBytes / double(piece * source.bytes) : 1;
  }

  /// To read `bytes` that come back to the cache after `reuse` others.
  double getReading(double bytes, double reuse) const {
    return bytes / (reuse > double(target.l2Bytes) ? kMemoryBytes : kL2Bytes);
  }

  /// The reads and writes that overlap with arithmetic.
  double getTraffic() const {
    double lhs = work.factorBytes[0];
    // A line that is written is read first. A product hides that.
    double once = work.inputBytes +
                  work.outputBytes * (layout.core == CpuCore::Map ? 2 : 1);
    for (unsigned factor = 0; factor < work.factors.size(); ++factor)
      if (!layout.packs[factor] || layout.core == CpuCore::Map)
        once += work.factorBytes[factor] *
                (layout.core == CpuCore::Outer ? getCutting(factor) : 1);
    double clocks = kReadCost * getReading(once, getBytes());
    if (layout.core == CpuCore::Map || layout.core == CpuCore::Batch)
      return clocks;
    if (!layout.packs[0])
      clocks +=
          kRereadCost * getReading(count(work.m, panels - 1) *
                                       double(work.k * work.factors[0].bytes),
                                   lhs / double(work.batch));
    auto partial = double(std::min(work.m, layout.block.m) * columns);
    return clocks + kPartialCost *
                        getReading(count(work.m, work.n) * double(passes - 1) *
                                       2 * double(getWordBytes()),
                                   2 * partial * double(getWordBytes()));
  }

  /// The lhs is packed for each panel, and the rhs for each band.
  double getPacking(unsigned factor) const {
    if (!layout.packs[factor] || layout.core == CpuCore::Map)
      return 0;
    const OperandTraits &source = work.factors[factor];
    Axis wanted = factor && layout.core == CpuCore::Outer ? Axis::N : Axis::K;
    int64_t free = factor ? work.n : work.m, lanes = layout.lanes;
    int64_t words = ceilDiv(work.k, layout.pair);
    double vectors =
        source.unit && source.unit != wanted
            ? count(ceilDiv(free, lanes) * lanes, ceilDiv(words, lanes)) *
                  (1 + kTransposeCost * llvm::Log2_64(lanes) / kShuffles)
        : wanted == Axis::K ? count(free, ceilDiv(words, lanes))
                            : count(ceilDiv(free, lanes), words);
    double clocks = vectors * (source.unit ? kPackClocks : double(lanes));
    double bytes = count(free, work.k) * double(source.bytes);
    int64_t times = !factor      ? panels
                    : passes > 1 ? ceilDiv(work.m, layout.block.m)
                                 : 1;
    return double(times) * clocks +
           kReadCost * (getReading(bytes * getCutting(factor), getBytes()) +
                        double(times - 1) *
                            getReading(bytes, bytes / double(work.batch)));
  }

  const Workload &work;
  const Schedule &schedule;
  const MNK &tile;
  const Target &target;
  CpuLayout layout;
  /// How many rows of tiles, blocks along N and blocks along K there are.
  int64_t rows, panels, passes;
  /// The part of a block that the problem fills.
  int64_t columns, depth;
};

} // namespace

double bmm::estimateOnCpu(const Workload &work, const Schedule &schedule,
                          const Target &target) {
  return Cost(work, schedule, target).getParallel() / double(target.mhz);
}

int64_t bmm::countCpuThreads(const Problem &problem, double clocks) {
  constexpr double kMaxThreads = 1 << 15;
  bool isStatic =
      llvm::all_of(problem.sizes, llvm::IsaPred<AffineConstantExpr>);
  return int64_t(isStatic ? std::clamp(clocks / kWakeClocks, 1.0, kMaxThreads)
                          : kMaxThreads);
}

int64_t bmm::countCpuThreads(const Problem &problem, const Schedule &schedule,
                             const Target &target) {
  constexpr int64_t kEpilogueOps = 4;
  Workload work(problem, kEpilogueOps);
  return countCpuThreads(problem, Cost(work, schedule, target).getSerial());
}
