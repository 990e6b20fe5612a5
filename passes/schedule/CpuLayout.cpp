//===- CpuLayout.cpp - Registers, blocks and scratch on a CPU -------------===//

#include "passes/schedule/CpuLayout.h"

#include "passes/schedule/Model.h"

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
  outputAxis = traits.outputs[0].unit == Axis::M && !traits.hasFold() ? Axis::M
                                                                      : Axis::N;

  packedPitch = getPitch(block.k / pair, bytes);
  sumPitch = getPitch(block.n, bytes);
  auto take = [&](int64_t words) {
    return std::exchange(sharedBytes, sharedBytes + words * bytes);
  };
  if (core == CpuCore::Batch) {
    // A group of each factor, and of sums with a vector to spare.
    int64_t group = (schedule.stages + 1) * kCpuTinyStride;
    take(2 * group);
    lhsOffset = take(2 * group);
    partialOffset = sumsOffset = take(group);
  } else if (core != CpuCore::Map) {
    take(packs[1] ? roundUp(block.n, kMaxLanes) * packedPitch : 0);
    lhsOffset = take(packs[0] ? strip * packedPitch : 0);
    sumsOffset = take(strip * sumPitch);
    partialOffset = take(block.m * sumPitch * traits.countProducts());
  }
}

static bool isTinySize(int64_t size) {
  return size > 0 && size <= kCpuTinySize;
}

TinyRun::TinyRun(ArrayRef<int64_t> loopSizes)
    : byRows(!isTinySize(along(loopSizes, Axis::M))),
      loop(int(loopSizes.size()) - (byRows ? 3 : 4)), sizes(select(loopSizes)) {
  sizes[1] = byRows ? 1 : sizes[1];
}

TinyRun::Nest TinyRun::select(ArrayRef<int64_t> strides) const {
  return {loop < 0 ? 0 : strides[loop], byRows ? 0 : along(strides, Axis::M),
          along(strides, Axis::N), along(strides, Axis::K)};
}

int64_t TinyRun::getSpan(const Nest &strides) const {
  int64_t span = 1;
  for (int i : {1, 2, 3})
    span += (sizes[i] - 1) * strides[i];
  return span;
}

static bool isTiny(ArrayRef<int64_t> sizes,
                   ArrayRef<SmallVector<int64_t>> factors) {
  TinyRun run(sizes);
  if (factors.size() != 2 || run.loop < 0 ||
      !llvm::all_of(llvm::drop_begin(run.sizes), isTinySize))
    return false;
  return llvm::all_of(llvm::seq(2), [&](int factor) {
    TinyRun::Nest strides = run.select(factors[factor]);
    int64_t room =
        std::min(4 * run.sizes[1 + factor] * run.sizes[3], kCpuTinyStride);
    return llvm::all_of(
               strides,
               [&](int64_t stride) { return stride >= 0 && stride <= room; }) &&
           run.getSpan(strides) <= room;
  });
}

static SmallVector<int64_t> resolve(ArrayRef<AffineExpr> extents) {
  return llvm::map_to_vector(
      extents, [](AffineExpr e) { return getConstant(e).value_or(-1); });
}

bool bmm::isTinyBatch(const Problem &problem) {
  SmallVector<SmallVector<int64_t>> factors;
  for (const Problem::Operand &factor : problem.factors)
    factors.push_back(resolve(factor.strides));
  return isTiny(resolve(problem.sizes), factors);
}

bool bmm::isTinyBatch(KernelOp kernel) {
  SmallVector<SmallVector<int64_t>> factors;
  for (auto factor : kernel.getFactors().getAsRange<AccessAttr>())
    factors.emplace_back(factor.getStrides());
  return !kernel.getPartial() && isTiny(kernel.getSizes(), factors);
}

AffineExpr bmm::countCpuBlocks(const Problem &problem, const Schedule &schedule,
                               const Target &target) {
  CpuLayout layout(KernelTraits(problem), schedule, target);
  ArrayRef<AffineExpr> batch = ArrayRef(problem.sizes).drop_back(3);
  if (layout.core == CpuCore::Batch) {
    int loop = TinyRun(resolve(problem.sizes)).loop;
    return getVolume(ArrayRef(problem.sizes).take_front(loop),
                     problem.getContext()) *
           problem.sizes[loop].ceilDiv(schedule.stages);
  }
  return getVolume(batch, problem.getContext()) *
         along(problem.sizes, Axis::M).ceilDiv(schedule.tile.m) *
         along(problem.sizes, Axis::N).ceilDiv(layout.block.n);
}
