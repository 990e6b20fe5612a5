//===- WgmmaFamily.cpp - Rules and candidates of braids on Hopper ---------===//

#include "passes/families/Families.h"
#include "passes/families/braid/BraidFamily.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/braid/WgmmaWeights.inc"

namespace {
class WgmmaBraidFamily : public BraidFamily {
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!target.hasWgmma)
      return "wgmma_braid needs the target sm_90a";
    for (unsigned factor : traits.chain->factors)
      if (!traits.inputs[factor].mapped)
        return "wgmma_braid needs factors whose rows are contiguous, and "
               "aligned to 16 bytes";
    return std::nullopt;
  }

  Objection checkShape(const Schedule &schedule) const override {
    return checkWarpgroups(schedule);
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    for (int64_t groups = 1; groups <= 3 && 64 * (groups - 1) < work.m;
         ++groups)
      for (int64_t keys = 16; keys <= 128 && keys - 16 < work.k; keys += 16) {
        // No narrower tile takes as few steps, but for some that divide many
        // rows.
        if (keys > 16 && keys % 32 &&
            ceilDiv(work.k, keys) == ceilDiv(work.k, keys - 16))
          continue;
        Schedule schedule{Family::WgmmaBraid,
                          {64 * groups, ChainLayout::pad(work.n), keys},
                          {groups}};
        for (int64_t stages : {2, 3, 4})
          for (bool pingpong : {false, true}) {
            schedule.stages = stages;
            schedule.pingpong = pingpong;
            yield(schedule);
          }
      }
  }

  Costs getCosts(const Workload &work, const Schedule &schedule,
                 const BraidLayout &layout, int64_t blocks,
                 const Target &target) const override {
    const MNK &tile = schedule.tile;
    auto groups = double(schedule.workers.m * blocks);
    // An inner product reads its lhs from shared memory, however narrow it is.
    int64_t outer = std::ssize(work.chain->braid->values) * tile.n;
    double multiply =
               64 *
               (double(tile.k * outer) + overlap(double(tile.k), kLhsColumns) *
                                             double(layout.terms - outer)) /
               double(target.tensorMacs),
           weigh = kIssueCost * countInstructions(work, schedule);
    double alone = weigh + multiply + kStepLatency +
                   (layout.overlaps ? 0 : kDrainLatency),
           together = groups * overlap(multiply, weigh) *
                      (schedule.pingpong ? 1 : kDisorderCost),
           result = kColumnClocks * double(outer);
    return {overlap(overlap(alone, together),
                    kLoadLatency / (double(schedule.stages) - 1.5)),
            kJobLatency + (layout.queryStages == 1 ? kQueryLatency : 0),
            overlap(result + kStoreLatency, groups * result) *
                (1 + kChunkCost / double(layout.chunks.columns))};
  }

  std::optional<Box> getBox(const KernelTraits &traits,
                            const Schedule &schedule, Role role,
                            unsigned operand) const override {
    BraidLayout layout(traits, schedule);
    if (role == Role::Output) {
      if (layout.chunks.routes[operand] != ChunkLayout::Route::Tma)
        return std::nullopt;
      return Box{Axis::N, Axis::M, layout.chunks.columns, ChunkLayout::kRows};
    }
    for (const auto &tile :
         llvm::concat<BraidLayout::Tile>(layout.queries, layout.streamed))
      if (tile.input == operand)
        return tile.getBox();
    return std::nullopt;
  }
};
} // namespace

const KernelFamily &bmm::getWgmmaBraidFamily() {
  static const WgmmaBraidFamily family;
  return family;
}
