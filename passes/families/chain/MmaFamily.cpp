//===- MmaFamily.cpp - Rules and candidates of chains on mma.sync ---------===//

#include "passes/families/Families.h"
#include "passes/families/chain/ChainFamily.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/chain/MmaWeights.inc"

namespace {
class MmaChainFamily : public ChainFamily {
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!target.hasMma() || !traits.inputs[traits.chain->factors[0]].half)
      return "mma_chain needs sm_80 or newer, and factors of 16 bits";
    return std::nullopt;
  }

  Objection checkShape(const Schedule &schedule) const override {
    return checkWarps(schedule);
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    for (auto [rows, warps] : {std::pair(64, 4), {128, 4}, {128, 8}})
      for (int64_t keys : {16, 32, 64, 128})
        for (int64_t stages : {2, 3})
          if ((rows == 64 || work.m > 64) && (keys == 16 || work.k > keys / 2))
            yield({Family::MmaChain,
                   {rows, ChainLayout::pad(work.n), keys},
                   {warps},
                   stages});
  }

  Costs getCosts(const Workload &work, const Schedule &schedule,
                 const ChainLayout &layout, int64_t blocks,
                 const Target &target) const override {
    const MNK &tile = schedule.tile;
    // Warps whose rows are all padding only copy.
    auto strips = double(ceilDiv(std::min(work.m, tile.m), 16));
    auto area = double(tile.k * (layout.keys.height + layout.values.width));
    double copy = 0;
    for (unsigned factor : ArrayRef(work.chain->factors).drop_front())
      copy += kCopyCost * area / double(work.inputs[factor].vector);
    double step =
        copy + strips * (kMultiplyCost * 16 * area / double(target.tensorMacs) +
                         kReadCost * area / double(layout.rows) +
                         kIssueCost * countInstructions(work, schedule));
    return {double(blocks) * step + kStepLatency +
                step * 4 / double(layout.warps) * kWaitCost,
            kJobLatency +
                double(blocks) * kColumnClocks * strips * double(tile.n)};
  }
};
} // namespace

const KernelFamily &bmm::getMmaChainFamily() {
  static const MmaChainFamily family;
  return family;
}
