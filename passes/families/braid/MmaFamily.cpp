//===- MmaFamily.cpp - Rules and candidates of braids on mma.sync ---------===//

#include "passes/families/Families.h"
#include "passes/families/braid/BraidFamily.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/braid/MmaWeights.inc"

namespace {
class MmaBraidFamily : public BraidFamily {
  Objection checkProblem(const KernelTraits &,
                         const Target &target) const override {
    if (!target.hasMma())
      return "mma_braid needs sm_80 or newer";
    return std::nullopt;
  }

  Objection checkShape(const Schedule &schedule) const override {
    return checkWarps(schedule);
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    for (auto [rows, warps] : {std::pair(32, 2), {64, 4}, {128, 4}, {128, 8}})
      for (int64_t keys : {16, 32, 64})
        for (int64_t stages : {2, 3})
          if ((rows <= 64 || work.m > 64) && (keys == 16 || work.k > keys / 2))
            yield({Family::MmaBraid,
                   {rows, ChainLayout::pad(work.n), keys},
                   {warps},
                   stages});
  }

  /// With no padding, keys can serve as values too.
  void specialize(KernelOp kernel, const Problem &problem) const override {
    if (int64_t width = kernel.getSchedule().getValue().tile.n;
        along(problem.sizes, Axis::N) == width)
      kernel.setAtLeast(width);
  }

  Costs getCosts(const Workload &work, const Schedule &schedule,
                 const BraidLayout &layout, int64_t blocks,
                 const Target &target) const override {
    const MNK &tile = schedule.tile;
    // Warps whose rows are all padding only copy.
    auto strips = double(ceilDiv(std::min(work.m, tile.m), 16));
    auto area = double(tile.k * layout.terms);
    double copy = 0;
    for (const BraidLayout::Tile &each : layout.streamed)
      copy += kCopyCost * double(each.height * each.width) /
              double(work.inputs[each.input].vector);
    double step =
        copy + strips * (kMultiplyCost * 16 * area / double(target.tensorMacs) +
                         kReadCost * area / double(layout.rows) +
                         kIssueCost * countInstructions(work, schedule));
    return {double(blocks) * step + kStepLatency +
                step * 4 / double(layout.warps) * kWaitCost,
            kJobLatency,
            double(blocks * layout.warps * layout.accumulators) * kSumClocks};
  }
};
} // namespace

const KernelFamily &bmm::getMmaBraidFamily() {
  static const MmaBraidFamily family;
  return family;
}
