//===- Family.cpp - Rules and candidates of the cpu family ----------------===//

#include "passes/families/Families.h"
#include "passes/families/cpu/Cost.h"
#include "passes/families/cpu/Cpu.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

constexpr int64_t kMaxScratchBytes = 16 << 20;

/// Whether the core can read `factor` where it lies.
static bool isReadable(const KernelTraits &traits, const CpuLayout &layout,
                       unsigned factor) {
  std::optional<Axis> unit = traits.factors[factor].unit;
  // It is then converted anew for each tile, a run at a time.
  if (traits.factors[factor].converted)
    return (traits.factors[factor].bytes == 1 ||
            traits.factors[factor].integer) &&
           (layout.core == CpuCore::Dot
                ? unit == Axis::K
                : layout.pair == 1 && factor == 1 && unit == Axis::N);
  if (layout.core == CpuCore::Dot)
    return unit == Axis::K;
  if (layout.pair == 2)
    return factor == 0 && unit == Axis::K;
  return factor == 0 || unit == Axis::N || layout.lanes == 1;
}

static bool reducesRows(const KernelTraits &traits) {
  return traits.factors.size() == 1 && !traits.factors[0].iota &&
         traits.factors[0].unit == Axis::K;
}

namespace {

class CpuFamily : public KernelFamily {
public:
  CpuFamily() : KernelFamily({.groups = true}) {}

private:
  Objection checkProblem(const KernelTraits &,
                         const Target &target) const override {
    if (target.isGpu())
      return "the cpu family needs the target cpu";
    return std::nullopt;
  }

  Objection checkSchedule(const KernelTraits &traits, const Schedule &schedule,
                          const Target &target) const override {
    const MNK &tile = schedule.tile;
    if (schedule.pingpong || schedule.workers.volume() != 1 ||
        schedule.cluster.volume() != 1)
      return "the cpu family has no workers, clusters or pingpong";
    if (!llvm::isPowerOf2_64(tile.k))
      return "a cpu tile's K is a power of two";
    CpuLayout layout(traits, schedule, target);
    if (layout.core == CpuCore::Map)
      return checkMap(traits, schedule);
    if (layout.core == CpuCore::Batch &&
        (!traits.tinyBatch || schedule.stages > CpuLayout::kMaxLanes ||
         tile.volume() != 1 || schedule.split != 1 ||
         schedule.pack != Repack::None))
      return "on the cpu, stages are up to 16 tiny matrices of static sizes, "
             "with a tile of 1x1x1 and no split or packing";
    if (layout.core == CpuCore::Batch &&
        (traits.countProducts() > 1 || traits.factors[0].converted ||
         traits.factors[1].converted))
      return "groups of tiny matrices have no siblings and no prologue";
    if (layout.core == CpuCore::Batch)
      return std::nullopt;
    if (traits.partial && (traits.isRemapped(0) || traits.isRemapped(1)))
      return "on the cpu, a product that is read by digits is not split";
    return checkBlocked(traits, tile, layout, *target.isa);
  }

  static Objection checkMap(const KernelTraits &traits,
                            const Schedule &schedule) {
    const MNK &tile = schedule.tile;
    int64_t width = reducesRows(traits) ? std::max(tile.n, tile.k) : tile.n;
    if (tile.n * tile.k * schedule.stages != width || width > 64 ||
        !llvm::isPowerOf2_64(width))
      return "with no product, a cpu tile is a power of two up to 64 along N, "
             "or along a contiguous K, with no stages";
    if (schedule.pack != Repack::None &&
        (schedule.pack != Repack::Lhs || !reducesRows(traits) || tile.k > 1))
      return "with no product, only a factor that is contiguous along K is "
             "packed, for lanes along N";
    return std::nullopt;
  }

  static Objection checkBlocked(const KernelTraits &traits, const MNK &tile,
                                const CpuLayout &layout,
                                const InstructionSet &isa) {
    if (layout.core == CpuCore::Dot
            ? tile.n > layout.lanes
            : !llvm::isPowerOf2_64(layout.lanes) || tile.n % layout.lanes)
      return "a cpu tile's N is a power of two or whole vectors; if its K is "
             "above 2, N is at most the lanes of a vector";
    if (layout.pair == 2 && (isa.pairDot.empty() || !traits.bf16 ||
                             layout.lanes * 4 != isa.vectorBytes))
      return "a cpu tile's K is 2 only for whole vectors of bf16, on a target "
             "with a bf16 dot instruction";
    if (layout.registers > isa.registers)
      return llvm::formatv("it needs {0} vector registers, but {1} has {2}",
                           layout.registers, isa.name, isa.registers)
          .str();
    for (unsigned factor : {0, 1})
      if (!layout.packs[factor] && !isReadable(traits, layout, factor))
        return llvm::formatv("this tile cannot read the {0} in place; pack it",
                             factor ? "rhs" : "lhs")
            .str();
    if (layout.sharedBytes > kMaxScratchBytes)
      return "a cpu block needs more than 16 MiB of scratch memory";
    return std::nullopt;
  }

  int64_t getFoldSpan(const KernelTraits &, const Schedule &schedule,
                      FoldAttr fold) const override {
    return fold.getRows() ? 0 : getCpuFoldSpan(schedule);
  }

  /// It vectorizes along N alone.
  bool weighsSwap(const Workload &work) const override {
    return work.factors.size() == 2 || work.m > 1;
  }

  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    int64_t lanes = target.isa->vectorBytes / work.getSumBytes();
    if (work.factors.size() != 2)
      return enumerateMaps(work, lanes, target, yield);
    // Each product is code of its own.
    for (int64_t group = 2; work.tinyBatch && group <= lanes; group *= 2)
      if (int64_t products = getTinyRows(work) * work.n * work.k;
          products <= 256 && group * products <= 128 * lanes)
        yield({.family = Family::Cpu, .stages = group});

    for (int64_t m : {1, 2, 3, 4, 6, 8, 16}) {
      // Each row takes an address register, unless its offset is a constant.
      if (m >= 2 * work.m || (m > 8 && !(work.tinyBatch && work.m <= m)))
        continue;
      for (int64_t n : {lanes / 16, lanes / 8, lanes / 4, lanes / 2, lanes,
                        2 * lanes, 3 * lanes, 4 * lanes, 8 * lanes}) {
        if (n == 0 || (n < lanes ? n < work.n : n >= work.n + lanes))
          continue;
        // With no register to spare, LLVM spills sums in the innermost loop.
        if (Schedule tile{Family::Cpu, {m, n, 1}};
            CpuLayout(work, tile, target).registers >= target.isa->registers)
          continue;
        enumerateBlocks(work, {m, n, 1}, target, yield);
        // The instruction flushes subnormals, so it must be worth having.
        if (work.bf16 && work.k >= 32)
          enumerateBlocks(work, {m, n, 2}, target, yield);
      }
      // Enough sums to hide the latency of the additions.
      for (int64_t n : {1, 2, 3, 4, 8})
        for (int64_t k : {lanes, 4 * lanes})
          if (n < 2 * work.n && k > 2 && (k == lanes || m * n <= 4) &&
              std::min(work.m, work.n) < 2 * lanes)
            enumerateBlocks(work, {m, n, k}, target, yield);
    }
  }

  /// A long K is split where nothing else would give each core work.
  static void yieldWithSplit(const Workload &work, Schedule schedule,
                             const Target &target,
                             function_ref<void(Schedule)> yield) {
    constexpr double kMinDepth = 256, kMinProducts = 1 << 14;
    yield(schedule);
    int64_t blocks = work.countTiles(4 * schedule.tile.m, schedule.block.n);
    auto k = double(work.k);
    schedule.split = int64_t(
        std::min({2 * double(target.cores) / double(blocks), k / kMinDepth,
                  k * double(work.m) * double(work.n) / kMinProducts}));
    if (schedule.split > 1)
      yield(schedule);
  }

  static void enumerateMaps(const Workload &work, int64_t lanes,
                            const Target &target,
                            function_ref<void(Schedule)> yield) {
    auto others = llvm::concat<const OperandTraits>(work.inputs, work.outputs);
    auto isStrided = [](const OperandTraits &operand) {
      return operand.followsN && operand.unit != Axis::N;
    };
    auto isTransposed = [](const OperandTraits &operand) {
      return operand.followsN && operand.unit == Axis::M;
    };
    bool reduces = !work.factors.empty();
    for (bool turns : {false, true})
      for (bool packs : {false, true}) {
        if ((turns && llvm::none_of(others, isTransposed)) ||
            (packs && !reducesRows(work)))
          continue;
        // Narrow panels keep the lines of a strided operand in cache, and its
        // elements are moved one by one, which is much code.
        bool gathers =
            (!packs && llvm::any_of(work.factors, isStrided)) ||
            llvm::any_of(others, [&](const OperandTraits &operand) {
              return isStrided(operand) && !(turns && isTransposed(operand));
            });
        bool narrow = gathers || turns || (reduces && work.k > 16);
        int64_t widest = gathers ? 1 : reduces || turns ? 4 : 2;
        for (int64_t n : {int64_t(1), int64_t(4), lanes, 2 * lanes, 4 * lanes})
          if (n <= widest * lanes && (n >= lanes || !(turns || packs)))
            yieldWithSplit(work,
                           {.family = Family::Cpu,
                            .tile = {turns ? CpuLayout::kMaxLanes : 1, n, 1},
                            .block = {1,
                                      narrow    ? 64
                                      : reduces ? 1024
                                                : 16384,
                                      1},
                            .pack = packs ? Repack::Lhs : Repack::None},
                           target, yield);
      }
    for (int64_t k : {lanes, 4 * lanes})
      if (reducesRows(work))
        yieldWithSplit(
            work,
            {.family = Family::Cpu, .tile = {1, 1, k}, .block = {1, 8, 1}},
            target, yield);
  }

  /// A panel of the rhs takes up to half of L2. Blocks do not follow the sizes,
  /// so that many problems share a binary.
  static void enumerateBlocks(const Workload &work, MNK tile,
                              const Target &target,
                              function_ref<void(Schedule)> yield) {
    constexpr int64_t kRows = 768;
    bool dot = tile.k > 2;
    int64_t elements =
        target.l2Bytes / 2 / work.getSumBytes() * (dot ? 1 : tile.k);
    SmallVector<MNK> blocks;
    for (int64_t n : {256, 128, 64, 512, 16})
      if (n >= tile.n && (n > 16 || dot) && (n <= 256 || work.n > 256))
        blocks.push_back({kRows, n / tile.n * tile.n, elements / n});
    if (work.n <= tile.n)
      blocks.insert(
          blocks.begin(),
          {kRows, tile.n,
           std::min<int64_t>(elements / llvm::PowerOf2Ceil(tile.n), 1 << 15)});
    if (!dot && work.k <= CpuLayout::kDeepPass)
      for (MNK &block : blocks)
        block.k = CpuLayout::kDeepPass;
    // Few rows stream the rhs: some of its rows at a time, each far along.
    if (!dot && work.m <= 16 && work.n > 256)
      blocks.push_back({16, 1024 / tile.n * tile.n, 16});

    for (MNK block : blocks)
      for (Repack pack : {Repack::None, Repack::Rhs, Repack::Lhs, Repack::Both})
        yieldWithSplit(
            work,
            {.family = Family::Cpu, .tile = tile, .block = block, .pack = pack},
            target, yield);
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    // A prologue runs as its factor is packed: the lhs's, once for each panel.
    double packed = 0;
    for (auto [index, factor] : llvm::enumerate(work.factors)) {
      if (!factor.converted || work.factors.size() != 2)
        continue;
      bool packs = unsigned(schedule.pack) >> index & 1;
      const MNK &serves = packs ? schedule.block : schedule.tile;
      double elements = work.factorBytes[index] / double(factor.bytes);
      for (Axis axis : {getFreeAxis(index), Axis::K})
        elements *= double(factor.getDigits(axis).getStep());
      // A long run shares the work on its words and scales.
      double run = packs ? 1
                         : double(std::max(schedule.tile.k, schedule.tile.n)) *
                               4 / double(target.isa->vectorBytes);
      packed +=
          elements * (1 + 1 / std::max(run, 1.0)) / 2 *
          double(index ? ceilDiv(work.m, serves.m) : ceilDiv(work.n, serves.n));
    }
    return estimateOnCpu(work, schedule, target) *
               double(std::max<int64_t>(work.countProducts(), 1)) +
           packed * double(work.prologueOps) /
               (double(target.isa->vectorBytes * target.mhz * target.cores) /
                4);
  }

  StaticLimits getStaticLimits(const Problem &problem) const override {
    return isTinyBatch(problem) ? StaticLimits{kTinySize, kTinyStride}
                                : StaticLimits();
  }

  LaunchShape getLaunchShape(const Problem &problem, const Schedule &schedule,
                             const Target &target) const override {
    return {countCpuBlocks(problem, schedule, target),
            {countCpuThreads(problem, schedule, target),
             CpuLayout(KernelTraits(problem), schedule, target).sharedBytes}};
  }

  void emit(KernelOp op) const override {
    emitHostFunction(op, [](Kernel &kernel, const HostCall &call) {
      cpu::Share share(kernel, call);
      if (share.layout.core == CpuCore::Map)
        cpu::emitMapKernel(share);
      else if (share.layout.core == CpuCore::Batch)
        cpu::emitBatchKernel(share);
      else
        cpu::emitBlockedKernel(share);
    });
  }
};

} // namespace

const KernelFamily &bmm::getCpuFamily() {
  static const CpuFamily family;
  return family;
}
