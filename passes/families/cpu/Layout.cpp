//===- Layout.cpp - Registers, blocks and scratch on a CPU ----------------===//

#include "passes/families/cpu/Layout.h"

#include "passes/lower/cpu/Turntable.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

static int64_t roundUp(int64_t value, int64_t step) {
  return ceilDiv(value, step) * step;
}

/// An odd number of cache lines, so that rows fall into different sets.
static int64_t getPitch(int64_t words, int64_t wordBytes) {
  int64_t line = CpuLayout::kLineBytes / wordBytes;
  return (ceilDiv(words, line) | 1) * line;
}

CpuLayout::CpuLayout(const KernelTraits &traits, const Schedule &schedule,
                     const Target &target) {
  const MNK &tile = schedule.tile;
  int64_t bytes = traits.getSumBytes();
  core = traits.factors.size() != 2 ? CpuCore::Map
         : schedule.stages > 1      ? CpuCore::Batch
         : tile.k > 2               ? CpuCore::Dot
                                    : CpuCore::Outer;
  bool dot = core == CpuCore::Dot || (core == CpuCore::Map && tile.k > 1);
  lanes = target.isa->vectorBytes / bytes;
  if (core != CpuCore::Batch)
    lanes = std::min(lanes, dot ? tile.k : tile.n);
  pair = dot ? 1 : tile.k;
  // Beside a step on narrow vectors, counting and prefetching take too long.
  unroll = target.isa->vectorBytes < kLineBytes ? 2 : 1;

  // Beside the sums: the vectors of one factor, and one of the other's.
  accumulators = tile.volume() / pair / lanes;
  registers = accumulators + 1 +
              (dot           ? std::min(tile.m, tile.n)
               : tile.m == 1 ? 1
                             : tile.n / lanes);

  strip = std::lcm(tile.m, kMaxLanes);
  block = {roundUp(schedule.block.m, strip), roundUp(schedule.block.n, tile.n),
           roundUp(schedule.block.k, std::lcm(tile.k, kMaxLanes * pair))};
  for (unsigned factor : {0, 1})
    packs[factor] = (static_cast<unsigned>(schedule.pack) >> factor) & 1;
  // The constants and the steps of a conversion.
  for (auto [factor, isPacked] : llvm::zip(traits.factors, packs))
    registers += factor.converted && !isPacked && core != CpuCore::Map ? 6 : 0;
  outputAxis = traits.outputs[0].unit == Axis::M && !traits.countFolds()
                   ? Axis::M
                   : Axis::N;

  packedPitch = getPitch(block.k / pair, bytes);
  sumPitch = getPitch(block.n, bytes);
  auto take = [&](int64_t words) {
    return std::exchange(sharedBytes, sharedBytes + words * bytes);
  };
  if (core == CpuCore::Batch) {
    // A group of each factor, and of sums with a vector to spare.
    int64_t group = (schedule.stages + 1) * kTinyStride;
    take(2 * group);
    lhsOffset = take(2 * group);
    partialOffset = sumsOffset = take(group);
  } else if (core == CpuCore::Map) {
    take(tile.m > 1 ? cpu::Turntable::kBytes / bytes : 0);
    lhsOffset = take(packs[0] ? cpu::Turntable::kBytes / bytes : 0);
  } else {
    take(packs[1] ? roundUp(block.n, kMaxLanes) * packedPitch : 0);
    lhsOffset = take(packs[0] ? strip * packedPitch : 0);
    sumsOffset = take(strip * sumPitch);
    partialOffset = take(block.m * sumPitch * traits.countProducts());
  }
}

int64_t bmm::getCpuFoldSpan(const Schedule &schedule) {
  return schedule.tile.k > 2 || schedule.tile.n % 8
             ? 0
             : std::gcd(schedule.tile.n, 64);
}

AffineExpr bmm::countCpuBlocks(const Problem &problem, const Schedule &schedule,
                               const Target &target) {
  CpuLayout layout(KernelTraits(problem), schedule, target);
  ArrayRef<AffineExpr> batch = ArrayRef(problem.sizes).drop_back(3);
  if (layout.core == CpuCore::Batch) {
    int loop = TinyRun(problem).loop;
    return getVolume(ArrayRef(problem.sizes).take_front(loop),
                     problem.getContext()) *
           problem.sizes[loop].ceilDiv(schedule.stages);
  }
  // A block goes through the groups that have a part of it.
  if (problem.cut && problem.cut != Axis::K)
    batch = {};
  return getVolume(batch, problem.getContext()) *
         along(problem.sizes, Axis::M).ceilDiv(schedule.tile.m) *
         along(problem.sizes, Axis::N).ceilDiv(layout.block.n);
}
