//===- Family.cpp - What holds for all families ---------------------------===//

#include "passes/families/Family.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

Objection KernelFamily::check(const KernelTraits &traits,
                              const Target &target) const {
  if ((traits.chain && traits.chain->braid) != abilities.braids)
    return "the families named _braid take braids, and no others do";
  if (traits.chain.has_value() != abilities.chains)
    return "the families named _chain take chains, and no others do";
  if (traits.getSideDepth() && !(abilities.tiles && abilities.tensorCores))
    return "only wgmma and mma have side products";
  if (!abilities.reducesFactors &&
      (traits.factorReductions ||
       (traits.hasPrologue && traits.countProducts() > 1)))
    return "only stream has a prologue that reduces, or that serves siblings";
  if (traits.within && !(abilities.reducesRuns && target.isGpu()))
    return "only wgmma and a GPU's row reduce runs";
  if (traits.cut && !abilities.groups)
    return "only wgmma, mma, simt and cpu have groups";
  if (!abilities.gathers &&
      llvm::any_of(traits.factors, std::mem_fn(&OperandTraits::table)))
    return "only wgmma gathers the rows of a factor";
  return checkProblem(traits, target);
}

Objection KernelFamily::check(const KernelTraits &traits,
                              const Schedule &schedule,
                              const Target &target) const {
  if (Objection objection = check(traits, target))
    return objection;
  if (traits.rowwise && !abilities.reducesRows)
    return "only the row family reduces with no product";
  if (traits.updates && !abilities.updatesTables)
    return "only scatter and stream update a table";
  int64_t cluster = schedule.cluster.volume();
  if (cluster > 1 && !target.hasClusters())
    return "clusters need sm_90";
  if (cluster > kMaxCluster)
    return "a cluster has at most 8 blocks";
  if (!abilities.sumsTerms &&
      llvm::any_of(traits.factors,
                   [](const OperandTraits &f) { return f.terms > 1; }))
    return "only stream can sum a factor's terms; other families need a repack";
  if (target.isGpu() && (schedule.block != MNK{} ||
                         (schedule.pack != Repack::None && !abilities.packs)))
    return "block belongs to the cpu family, and pack to that and stream";
  if (Objection objection = checkSchedule(traits, schedule, target))
    return objection;
  if (schedule.streamK &&
      (schedule.pingpong || schedule.cluster.k > 1 || traits.partial ||
       !countPersistentBlocks(traits, schedule, target)))
    return "stream_k is for wgmma, mma and simt, with no pingpong and no other "
           "split of K";
  if (traits.cut &&
      (schedule.streamK || (traits.cut == Axis::K &&
                            (schedule.pingpong || schedule.cluster.k > 1))))
    return "groups take no stream_k, and those of a sum no pingpong and no "
           "split of K";
  if (schedule.streamK && (traits.countProducts() > 1 ||
                           traits.narrow != KernelTraits::Narrow::None))
    return "stream_k takes no siblings and no 8-bit factors";
  for (const OperandTraits &output : traits.outputs)
    if (output.fold &&
        (schedule.cluster.k > 1 || !getFoldSpan(traits, schedule, output.fold)))
      return "this schedule cannot reduce an output along that axis";
  int64_t shared = getFootprint(traits, schedule).sharedBytes;
  if (shared > target.sharedBytes)
    return llvm::formatv("it needs {0} bytes of shared memory, but the target "
                         "has {1}",
                         shared, target.sharedBytes)
        .str();
  return std::nullopt;
}

/// Tensor cores read 16-bit tiles in either order, so their copy need not
/// transpose.
Axis KernelFamily::getRepackAxis(const Problem &problem,
                                 unsigned factor) const {
  const Problem::Operand &source = problem.factors[factor];
  Axis free = getFreeAxis(factor);
  return isHalf(source.element) && problem.getUnitAxis(source) == free
             ? free
             : Axis::K;
}

void KernelFamily::markTensorMaps(KernelOp kernel) const {
  KernelTraits traits(kernel);
  auto mark = [&](Role role) {
    SmallVector<Attribute> marked;
    for (auto a : getAccesses(kernel, role).getAsRange<AccessAttr>()) {
      bool mapped =
          (role != Role::Input || abilities.chains) &&
          getBox(traits, kernel.getSchedule().getValue(), role, marked.size())
              .has_value();
      // Only TMA reads a mapped factor, so its kernel serves any vector.
      marked.push_back(
          a.with(a.getStrides(),
                 mapped && role != Role::Output ? 1 : a.getVector(), mapped));
    }
    return ArrayAttr::get(kernel.getContext(), marked);
  };
  kernel.setFactorsAttr(mark(Role::Factor));
  kernel.setInputsAttr(mark(Role::Input));
  kernel.setOutputsAttr(mark(Role::Output));
}

AffineExpr KernelFamily::countTiles(const Problem &problem, int64_t m,
                                    int64_t n) {
  // Each group, and what is left after them, may end in a part of a tile.
  AffineExpr rows = along(problem.sizes, Axis::M).ceilDiv(m),
             columns = along(problem.sizes, Axis::N).ceilDiv(n);
  if (problem.cut == Axis::M)
    return (rows + problem.sizes[0]) * columns;
  if (problem.cut == Axis::N)
    return rows * (columns + problem.sizes[0]);
  return getVolume(ArrayRef(problem.sizes).drop_back(3), problem.getContext()) *
         rows * columns;
}
