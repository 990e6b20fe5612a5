//===- KernelCall.cpp - A problem, parted into kernel and arguments -------===//

#include "passes/outline/KernelCall.h"

#include "passes/schedule/CpuCost.h"
#include "passes/schedule/CpuLayout.h"
#include "passes/schedule/Model.h"

using namespace mlir;
using namespace mlir::bmm;

/// The dimensions are (inner, outer, the batch loops from the inside out).
TensorMap::TensorMap(const Problem &problem, const Schedule &schedule,
                     const Parameter &parameter) {
  KernelTraits traits(problem);
  WgmmaLayout layout(traits, schedule);
  Axis inner = Axis::N, outer = Axis::M;
  box = {layout.chunks.columns, ChunkLayout::kRows};
  if (unsigned factor = parameter.operand; parameter.role == Role::Factor) {
    const WgmmaLayout::Slabs &slabs = layout.slabs[factor];
    inner = getFreeAxis(factor), outer = Axis::K;
    if (traits.isKMajor(factor))
      std::swap(inner, outer);
    box = {slabs.rowBytes / traits.factors[factor].bytes,
           slabs.rows / slabs.sharers};
  }
  const Problem::Operand &operand =
      problem.getOperands(parameter.role)[parameter.operand];
  element = operand.element.isF32() ? FloatTF32Type::get(problem.getContext())
                                    : operand.element;
  sizes = {along(problem.sizes, inner), along(problem.sizes, outer)};
  // The stride of a single row is never used, but must be a legal one.
  AffineExpr pitch = along(operand.strides, outer);
  strides = {pitch == 0 ? sizes[0].ceilDiv(16) * 16 : pitch};
  for (unsigned loop : llvm::reverse(llvm::seq(problem.getBatchRank())))
    if (operand.strides[loop] != 0) {
      sizes.push_back(problem.sizes[loop]);
      strides.push_back(operand.strides[loop]);
      box.push_back(1);
    }
}

static AffineExpr countBlocks(const Problem &problem, const Schedule &schedule,
                              const Target &target) {
  if (schedule.family == Family::Cpu)
    return countCpuBlocks(problem, schedule, target);
  const MNK &tile = schedule.tile, &cluster = schedule.cluster,
            &workers = schedule.workers;
  auto countTiles = [&](int64_t m, int64_t n) {
    return getVolume(ArrayRef(problem.sizes).drop_back(3),
                     problem.getContext()) *
           along(problem.sizes, Axis::M).ceilDiv(tile.m * m) *
           along(problem.sizes, Axis::N).ceilDiv(tile.n * n);
  };
  if (schedule.family == Family::Cublas)
    return getAffineConstantExpr(1, problem.getContext());
  if (schedule.family == Family::Row)
    return getVolume(ArrayRef(problem.sizes).drop_back(2), problem.getContext())
               .ceilDiv(tile.m) *
           cluster.n;
  if (schedule.family == Family::Stream)
    return StreamLayout(KernelTraits(problem), schedule).patches
               ? countTiles(workers.m, workers.n * schedule.stages)
               : countTiles(1, 1).ceilDiv(workers.m * workers.n *
                                          schedule.stages);
  AffineExpr blocks = countTiles(cluster.m, cluster.n) * cluster.volume();
  std::optional<int64_t> slots =
      getModel(schedule.family)
          .countPersistentBlocks(KernelTraits(problem), schedule, target);
  if (!slots)
    return blocks;
  return getAffineConstantExpr(
      std::min(getConstant(blocks).value_or(*slots), *slots),
      problem.getContext());
}

/// Blocks go wherever the kernel before leaves room first. If all of a long
/// kernel fits on the GPU at once, each asks for this much shared memory, so
/// that no multiprocessor takes more than its share.
static int64_t getSpreadingBytes(AffineExpr k, const Schedule &schedule,
                                 AffineExpr blocks, const Target &target) {
  constexpr int64_t kLongSteps = 16, kLongClocks = 4096;
  bool tiled = llvm::is_contained({Family::Wgmma, Family::Mma, Family::Simt},
                                  schedule.family);
  int64_t depth = getNominal(k) / schedule.cluster.k;
  bool isLong = schedule.streamK || depth >= kLongSteps * schedule.tile.k ||
                (schedule.family == Family::Simt &&
                 schedule.tile.m * schedule.tile.n * depth >=
                     kLongClocks * target.f32Macs);
  if (!tiled || !getConstant(blocks) || !isLong)
    return 0;
  int64_t share = ceilDiv(*getConstant(blocks),
                          getUsableCores(target, schedule.cluster.volume()));
  return target.sharedBytes / (share + 1);
}

KernelCall::KernelCall(const Problem &problem, const Schedule &schedule,
                       AffineExpr partLength, const Target &target)
    : blocks(countBlocks(problem, schedule, target)),
      footprint(getFootprint(KernelTraits(problem), schedule)) {
  // Between tiny matrices, index arithmetic is most of the work, and constants
  // save most of that.
  constexpr int64_t kTinySize = 16, kTinyStride = kTinySize * kTinySize;
  bool stream = schedule.family == Family::Stream;
  bool tiny = stream && problem.factors.size() == 2 &&
              getNominal(along(problem.sizes, Axis::K)) <= kTinySize;
  if (schedule.family == Family::Cpu) {
    static_assert(kTinySize == kCpuTinySize && kTinyStride == kCpuTinyStride);
    tiny = isTinyBatch(problem);
    footprint = {
        countCpuThreads(problem, schedule, target),
        CpuLayout(KernelTraits(problem), schedule, target).sharedBytes};
  }
  if (schedule.family == Family::Row && !target.isGpu()) {
    constexpr int64_t kElementsPerThread = 1 << 15;
    footprint = {
        ceilDiv(getNominal(getVolume(problem.sizes, problem.getContext())),
                kElementsPerThread)};
  }
  bool library = schedule.family == Family::Cublas;
  auto fix = [&](AffineExpr extent, int64_t limit) {
    std::optional<int64_t> value = getConstant(extent);
    return value && !library && *value >= 0 && *value <= limit
               ? *value
               : ShapedType::kDynamic;
  };
  for (AffineExpr size : problem.sizes)
    sizes.push_back(fix(size, tiny ? kTinySize : stream ? 1 : 0));

  bool tma = schedule.family == Family::Wgmma;
  auto addAccesses = [&](SmallVector<Attribute> &accesses,
                         ArrayRef<Problem::Operand> operands) {
    for (const Problem::Operand &operand : operands) {
      auto strides = llvm::map_to_vector(operand.strides, [&](AffineExpr e) {
        return fix(e, tiny ? kTinyStride : 1);
      });
      bool needsVector = target.isGpu() && !(tma && &accesses == &factors);
      accesses.push_back(AccessAttr::get(
          problem.getContext(), operand.element, strides,
          needsVector ? problem.getAccess(operand).getVector() : 1,
          operand.terms, std::ssize(operand.siblings), operand.as, operand.fold,
          /*mapped=*/false));
    }
  };
  addAccesses(factors, problem.factors);
  addAccesses(modifiers, problem.modifiers);
  addAccesses(inputs, problem.inputs);
  addAccesses(outputs, problem.outputs);
  // What the library's documentation asks for.
  if (library)
    scratchBytes = (target.capability >= 90 ? 32 : 4) << 20;
  footprint.sharedBytes = std::max(
      footprint.sharedBytes,
      getSpreadingBytes(partLength ? partLength : along(problem.sizes, Axis::K),
                        schedule, blocks, target));
  if (!schedule.streamK)
    return;
  int64_t count = *getConstant(blocks);
  flags = count * footprint.threads / kWarpSize;
  scratchBytes = count * schedule.tile.m * schedule.tile.n *
                 KernelTraits(problem).getSumBytes();
}
