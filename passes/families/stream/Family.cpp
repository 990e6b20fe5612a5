//===- Family.cpp - Rules and candidates of the stream family -------------===//

#include "passes/analysis/TinyRun.h"
#include "passes/families/Families.h"
#include "passes/families/stream/Stream.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

constexpr int64_t kThreads = StreamLayout::kMaxThreads;

static int64_t countHeld(const KernelTraits &traits, const Schedule &schedule) {
  const MNK &tile = schedule.tile;
  int64_t depth = tile.k / schedule.workers.k, area = tile.m * tile.n;
  int64_t bytes = area * traits.getSumBytes() *
                  std::max<int64_t>(traits.countProducts(), 1);
  for (const OperandTraits &factor :
       ArrayRef(traits.factors)
           .take_front(schedule.pack == Repack::Rhs ? 1 : 2))
    bytes += (factor.followsM ? tile.m : 1) * (factor.followsN ? tile.n : 1) *
             depth * factor.terms *
             std::max<int64_t>(factor.converted ? 4 : factor.bytes,
                               4 / factor.vector);
  for (const OperandTraits &input : traits.inputs)
    bytes += area * std::max<int64_t>(input.bytes, 4 / input.vector);
  return bytes * schedule.stages / 4;
}

StreamLayout::StreamLayout(const KernelTraits &traits, const Schedule &schedule)
    : lanesPerWarp(std::clamp<int64_t>(kWarpSize / schedule.workers.n, 1,
                                       schedule.workers.k)),
      laneGroups(schedule.workers.k / lanesPerWarp),
      patches(schedule.workers.m > 1 && schedule.workers.n > 1),
      rows(traits.factors.size() == 2 && !traits.factors[0].followsM &&
                   !traits.factors[1].followsM
               ? 1
               : schedule.tile.m),
      registers(countHeld(traits, schedule)) {
  threads = schedule.workers.volume();
  accumulators = rows * schedule.tile.n * schedule.stages;
  if (laneGroups > 1) {
    totalsOffset = threads / lanesPerWarp * accumulators *
                   traits.countProducts() * traits.getSumBytes();
    sharedBytes = totalsOffset + threads / lanesPerWarp * rows *
                                     schedule.stages * traits.factorReductions *
                                     4;
  }
  if (schedule.pack == Repack::Rhs) {
    const OperandTraits &rhs = traits.factors[1];
    barrierOffset = int64_t(llvm::alignTo(sharedBytes, kBarrierBytes));
    packOffset = int64_t(llvm::alignTo(barrierOffset + kBarrierBytes, 128));
    sharedBytes = packOffset + schedule.workers.m * rhs.copies *
                                   schedule.tile.n * schedule.tile.k *
                                   rhs.bytes;
  }
}

static Objection checkPacking(const KernelTraits &traits,
                              const Target &target) {
  if (!target.hasClusters())
    return "stream's pack needs sm_90";
  if (traits.factors.size() != 2 || traits.partial)
    return "stream packs only in a product that is not split";
  const OperandTraits &lhs = traits.factors[0], &rhs = traits.factors[1];
  if (rhs.unit != Axis::K || rhs.vector * rhs.bytes != 16 || rhs.terms > 1 ||
      rhs.remap || rhs.iota || rhs.followsM)
    return "stream packs an rhs that is contiguous along K, and aligned to 16 "
           "bytes";
  if (lhs.copies > 1 || lhs.followsN)
    return "stream does not pack beside an lhs with siblings, or that follows "
           "N";
  return std::nullopt;
}

namespace {
class StreamFamily : public KernelFamily {
public:
  StreamFamily()
      : KernelFamily({.sumsTerms = true,
                      .reducesFactors = true,
                      .updatesTables = true,
                      .repeats = true,
                      .packs = true}) {}

private:
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!target.isGpu())
      return "stream needs a GPU";
    if (traits.updates && (traits.factors.empty() || traits.updates->afresh))
      return "stream updates a table only after a product, and not afresh";
    if (traits.factorReductions && !traits.isKMajor(0))
      return "a factor that its prologue reduces cannot be contiguous along M";
    return std::nullopt;
  }

  Objection checkSchedule(const KernelTraits &traits, const Schedule &schedule,
                          const Target &target) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (schedule.pingpong || schedule.cluster.volume() > 1)
      return "stream has no pingpong and no clusters";
    if (!llvm::isPowerOf2_64(workers.volume()) ||
        workers.volume() < kWarpSize || workers.volume() > kThreads)
      return "stream's workers must be a power of two from 32 to 256";
    if (tile.k % workers.k)
      return "a stream tile's K must be a multiple of its workers' K";
    if (traits.factors.empty() && tile.k != 1)
      return "with no product, the tile's K must be 1";
    if (countHeld(traits, schedule) > 192)
      return "a thread would hold more than 192 registers of sums and operands";
    if (schedule.pack == Repack::None)
      return std::nullopt;
    if (Objection objection = checkPacking(traits, target))
      return objection;
    if (schedule.pack != Repack::Rhs || workers.n > 1 || schedule.stages > 1 ||
        workers.k < std::max(kWarpSize, tile.n))
      return "stream packs only the rhs, for one cell of a warp or more";
    if (tile.k < traits.longestK ||
        tile.k % (workers.k * traits.factors[1].vector))
      return "a tile that is packed has all of K, in whole vectors for each "
             "lane";
    return std::nullopt;
  }

  Footprint getFootprint(const KernelTraits &traits,
                         const Schedule &schedule) const override {
    return StreamLayout(traits, schedule);
  }

  /// A small factor that is read many times is worth laying along K.
  bool wantsRepack(const Workload &work, unsigned factor) const override {
    return 16 * work.factorBytes[factor] < work.factorBytes[1 - factor] &&
           work.factors[factor].unit != Axis::K && work.k > 256;
  }

  Axis getRepackAxis(const Problem &, unsigned) const override {
    return Axis::K;
  }

  /// It vectorizes along N alone.
  bool weighsSwap(const Workload &work) const override {
    return work.factors.size() == 2 && work.factors[0].unit == Axis::M;
  }

  int64_t countBlocks(const Workload &work,
                      const Schedule &schedule) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (StreamLayout(work, schedule).patches)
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

  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    bool product = work.factors.size() == 2;
    // With no thin side, a tile in shared memory is always better.
    if (product && std::min(work.m, work.n) > 32 && work.k > 16)
      return;
    addPatches(work, yield);
    if (work.settled == 1 && !checkPacking(work, target))
      addPacked(work, yield);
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
      return llvm::any_of(work.factors, [&](const OperandTraits &factor) {
        return factor.unit == axis;
      });
    };
    bool product = work.factors.size() == 2;
    // A thin side is taken whole, so that the other factor is read once.
    if (product ? m < std::min<int64_t>(work.m, 4) &&
                      n < std::min<int64_t>(work.n, 4)
                : m > 1)
      return;
    for (int64_t depth : {4, 8, 16}) {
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

  /// One cell has all rows, so that each weight is copied once.
  static void addPacked(const Workload &work,
                        function_ref<void(Schedule)> yield) {
    constexpr int64_t kMostRows = 4, kMostSums = 32, kMostBytes = 72 << 10;
    if (work.m > kMostRows || work.longestK > work.k)
      return;
    int64_t vector = work.factors[1].vector,
            lanes = std::clamp<int64_t>(
                int64_t(llvm::PowerOf2Ceil(work.k / vector)), kWarpSize,
                kThreads);
    Schedule schedule{
        .family = Family::Stream,
        .tile = {work.m, 1, int64_t(llvm::alignTo(work.k, lanes * vector))},
        .workers = {kThreads / lanes, 1, lanes},
        .pack = Repack::Rhs};
    for (int64_t n : getExtents(work.n, 8)) {
      schedule.tile.n = n;
      if (StreamLayout layout(work, schedule);
          layout.accumulators * work.countProducts() <= kMostSums &&
          layout.sharedBytes <= kMostBytes)
        yield(schedule);
    }
  }

  /// A patch for an op that transposes: each warp reads whole sectors down its
  /// columns, and writes them along its rows.
  static void addPatches(const Workload &work,
                         function_ref<void(Schedule)> yield) {
    int64_t down = 0, run = 16 / work.outputs[0].bytes;
    for (const OperandTraits &input : work.inputs)
      if (work.factors.empty() && input.unit == Axis::M && input.followsN)
        down = std::max(down, std::min<int64_t>(input.vector, 8));
    if (!down)
      return;
    for (int64_t across : {2, 4, 8, 16}) {
      MNK workers{kThreads / across, across, 1};
      for (int64_t cells : {1, 2, 4}) {
        if (cells > 1 && across < 16)
          yield({Family::Stream, {1, run, 1}, workers, cells});
        if (down > 1 && cells * down <= 8)
          yield({Family::Stream, {down, run, 1}, workers, cells});
      }
    }
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    return (schedule.pack == Repack::Rhs ? estimatePacked : estimateStream)(
        work, schedule, countBlocks(work, schedule), target);
  }

  /// Between tiny matrices, index arithmetic is most of the work, and constants
  /// save most of that.
  StaticLimits getStaticLimits(const Problem &problem) const override {
    if (problem.factors.size() == 2 &&
        getNominal(along(problem.sizes, Axis::K)) <= kTinySize)
      return {kTinySize, kTinyStride};
    return {1, 1};
  }

  bool loadsAhead(const KernelTraits &, const Schedule &schedule,
                  unsigned factor) const override {
    return factor == 1 && schedule.pack == Repack::Rhs;
  }

  LaunchShape getLaunchShape(const Problem &problem, const Schedule &schedule,
                             const Target &) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    StreamLayout layout(KernelTraits(problem), schedule);
    return {layout.patches
                ? countTiles(problem, tile.m * workers.m,
                             tile.n * workers.n * schedule.stages)
                : countTiles(problem, tile.m, tile.n)
                      .ceilDiv(workers.m * workers.n * schedule.stages),
            layout};
  }

  void emit(KernelOp op) const override {
    emitGpuFunction(
        op, [](Kernel &kernel) { emitStreamKernel(kernel, kernel.index(0)); });
  }

  bool joinsConvoys(const KernelTraits &, const Schedule &) const override {
    return true;
  }

  void emitInConvoy(Kernel &kernel, const Val &firstBlock) const override {
    emitStreamKernel(kernel, firstBlock);
  }
};
} // namespace

const KernelFamily &bmm::getStreamFamily() {
  static const StreamFamily family;
  return family;
}
