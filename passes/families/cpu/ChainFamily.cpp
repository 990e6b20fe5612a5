//===- ChainFamily.cpp - Rules and candidates of chains on the CPU --------===//

#include "passes/families/Families.h"
#include "passes/families/cpu/Chain.h"
#include "passes/families/cpu/Cost.h"
#include "passes/families/cpu/Layout.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

ChainLayout::ChainLayout(const KernelTraits &traits, const Schedule &schedule,
                         const Target &target)
    : lanes(target.isa->vectorBytes / 4), columns(traits.shortestRow),
      inPlace(schedule.pack == Repack::None) {
  depth = traits.inputs[traits.chain->factors[0]].ownN;
  depth = depth ? depth : columns;
  auto pad = [&](int64_t length) { return ceilDiv(length, lanes) * lanes; };
  // With an odd number of lines in a row, columns spread over the cache's sets.
  auto add = [&](int64_t height, int64_t width) {
    Matrix matrix{bytes / 4, (ceilDiv(4 * width, CpuLayout::kLineBytes) | 1) *
                                 CpuLayout::kLineBytes / 4};
    bytes += 4 * height * matrix.pitch;
    return matrix;
  };
  int64_t group = schedule.tile.m, rows = schedule.block.m,
          step = schedule.block.k;
  queries = add(rows, pad(depth));
  keys = inPlace ? add(group, lanes * lanes) : add(pad(depth), step);
  values = add(inPlace ? 0 : step, pad(columns));
  scores = add(group, step);
  sums = add(rows, pad(columns));
  peaks = add(rows, lanes);
  totals = add(rows, lanes);
  shrinks = add(group, lanes);
  windows = add(3, pad(rows));
}

namespace {
class CpuChainFamily : public KernelFamily {
public:
  CpuChainFamily() : KernelFamily({.chains = true}) {}

private:
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (target.isGpu())
      return "cpu_chain needs the target cpu";
    if (traits.chain->factors.size() > 3 ||
        !llvm::isUInt<30>(traits.largestSize))
      return "cpu_chain takes two products, and sizes below 2^30";
    return std::nullopt;
  }

  Objection checkSchedule(const KernelTraits &, const Schedule &schedule,
                          const Target &target) const override {
    const MNK &tile = schedule.tile, &block = schedule.block;
    int64_t lanes = target.isa->vectorBytes / 4;
    if (schedule.swap || schedule.pingpong || schedule.repacks(0) ||
        schedule.workers.volume() * schedule.cluster.volume() *
                schedule.stages * tile.k * block.n !=
            1 ||
        (schedule.pack != Repack::None && schedule.pack != Repack::Rhs))
      return "cpu_chain has only a tile's M and N, a block's M and K, a split, "
             "and a packed rhs";
    if (tile.n % lanes || block.m % tile.m || block.k % tile.n ||
        std::max(block.m, block.k) > 4096)
      return "a cpu_chain's tile has whole vectors, and its block whole tiles, "
             "up to 4096 each way";
    if ((tile.m + 1) * (tile.n / lanes) >= target.isa->registers)
      return "it needs more vector registers than the target has";
    return std::nullopt;
  }

  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    constexpr int64_t kGroup = 6, kStep = 256, kLeastPart = 512;
    int64_t lanes = target.isa->vectorBytes / 4;
    auto offer = [&](int64_t group, int64_t rows, Repack pack) {
      int64_t vectors = std::min<int64_t>(
          llvm::bit_floor(uint64_t((target.isa->registers - 2) / (group + 1))),
          8);
      Schedule schedule{.family = Family::CpuChain,
                        .tile = {group, vectors * lanes, 1},
                        .block = {rows, 1, kStep},
                        .pack = pack};
      yield(schedule);
      schedule.split =
          std::min(ceilDiv(target.cores, work.countTiles(rows, work.n)),
                   work.k / kLeastPart);
      if (schedule.split > 1)
        yield(schedule);
    };
    for (int64_t group : {1, 2, 3, 4, 6})
      if (group <= work.m)
        offer(group, ceilDiv(std::min<int64_t>(work.m, 24), group) * group,
              Repack::None);
    for (int64_t groups : {8, 16, 32, 64})
      if (groups == 8 || work.m > groups * kGroup / 2)
        offer(kGroup, groups * kGroup, Repack::Rhs);
  }

  /// The clocks of all jobs.
  static double countClocks(const Workload &work, const Schedule &schedule,
                            const Target &target) {
    constexpr double kPowerInstructions = 20, kSumInstructions = 5;
    ChainLayout layout(work, schedule, target);
    int64_t group = schedule.tile.m;
    auto vectors = double(ceilDiv(layout.depth, layout.lanes) +
                          ceilDiv(layout.columns, layout.lanes));
    auto groups = double(ceilDiv(work.m, group)),
         jobs = double(ceilDiv(work.m, schedule.block.m));
    double score = (double(work.chain->scoreOps) + kPowerInstructions) /
                   double(layout.lanes) / kFmas;
    // For one key.
    double busy = groups * double(group) * (vectors / kFmas + score);
    busy += layout.inPlace
                ? groups *
                      (vectors / kLoads +
                       double(group) * (vectors / 2 + kSumInstructions) / kFmas)
                : jobs * vectors * (1 + 2 / kShuffles);
    double bytes = vectors * double(layout.lanes *
                                    work.inputs[work.chain->factors[1]].bytes);
    for (unsigned factor : ArrayRef(work.chain->factors).drop_front())
      if (std::optional<Axis> unit = work.inputs[factor].unit;
          unit != Axis::N && (layout.inPlace || unit != Axis::K))
        busy += (layout.inPlace ? groups : jobs) * vectors *
                double(layout.lanes) / 2;
    return double(work.batch) * double(work.k) *
           overlap(busy, bytes / kMemoryBytes + (jobs - 1) * bytes / kL2Bytes);
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    int64_t jobs = work.countTiles(schedule.block.m, work.n);
    double serial = countClocks(work, schedule, target),
           share = double(ceilDiv(jobs, target.cores)) / double(jobs);
    return std::min(serial, serial * share + kWakeClocks) / double(target.mhz);
  }

  LaunchShape getLaunchShape(const Problem &problem, const Schedule &schedule,
                             const Target &target) const override {
    Workload work(problem, /*epilogueOps=*/0);
    return {countTiles(problem, schedule.block.m, work.n),
            {countCpuThreads(problem, countClocks(work, schedule, target)),
             ChainLayout(work, schedule, target).bytes}};
  }

  void specialize(KernelOp kernel, const Problem &problem) const override {
    SmallVector<int64_t> sizes(kernel.getSizes());
    along(sizes, Axis::N) = KernelTraits(problem).shortestRow;
    kernel.setSizes(sizes);
    kernel.setAtLeast(along(sizes, Axis::N));
  }

  void emit(KernelOp op) const override {
    emitHostFunction(op, emitChainKernel);
  }
};
} // namespace

const KernelFamily &bmm::getCpuChainFamily() {
  static const CpuChainFamily family;
  return family;
}
