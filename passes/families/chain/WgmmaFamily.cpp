//===- WgmmaFamily.cpp - Rules and candidates of chains on Hopper ---------===//

#include "passes/families/Families.h"
#include "passes/families/chain/ChainFamily.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/chain/WgmmaWeights.inc"

namespace {
class WgmmaChainFamily : public ChainFamily {
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!target.hasWgmma)
      return "wgmma_chain needs the target sm_90a";
    for (unsigned factor : traits.chain->factors)
      if (!traits.inputs[factor].mapped || !traits.inputs[factor].half)
        return "wgmma_chain needs 16-bit factors whose rows are contiguous, "
               "and aligned to 16 bytes";
    return std::nullopt;
  }

  Objection checkShape(const Schedule &schedule) const override {
    return checkWarpgroups(schedule);
  }

  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    for (int64_t groups : {1, 2, 3}) {
      if (64 * (groups - 1) >= work.m)
        break;
      for (int64_t keys :
           {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208}) {
        // No narrower tile takes as few steps, but for some that divide many
        // rows.
        if (keys > 16 && keys % 64 &&
            ceilDiv(work.k, keys) == ceilDiv(work.k, keys - 16))
          continue;
        if (keys < 64 && work.k > keys)
          continue;
        Schedule schedule{Family::WgmmaChain,
                          {64 * groups, ChainLayout::pad(work.n), keys},
                          {groups}};
        for (int64_t stages : {2, 3, 4}) {
          schedule.stages = stages;
          for (bool pingpong : {false, true}) {
            schedule.pingpong = pingpong;
            yield(schedule);
          }
        }
        if (keys >= work.k)
          break;
      }
    }
  }

  Costs getCosts(const Workload &work, const Schedule &schedule,
                 const ChainLayout &layout, int64_t blocks,
                 const Target &target) const override {
    const MNK &tile = schedule.tile;
    auto groups = double(schedule.workers.m * blocks);
    double multiply = double(64 * tile.k *
                             (layout.keys.height + layout.values.width)) /
                      double(target.tensorMacs),
           weigh = kIssueCost * countInstructions(work, schedule);
    // One warpgroup waits for its scores, and so leaves gaps for the others.
    double alone = weigh + multiply / 2 + kStepLatency,
           together = groups * overlap(multiply, weigh) *
                      (schedule.pingpong ? 1 : kDisorderCost);
    // A block with one short job has no use for more stages.
    int64_t stages = std::clamp<int64_t>(
        ceilDiv(work.k, tile.k) *
            ceilDiv(countBlocks(work, schedule), target.cores * blocks),
        2, schedule.stages);
    double job = kJobClocks + kColumnClocks * double(tile.n);
    return {
        overlap(overlap(alone, together), kLoadLatency / double(stages - 1)),
        overlap(job + kJobLatency +
                    (layout.queryStages == 1 ? kQueryLatency : 0),
                groups * job)};
  }

  std::optional<Box> getBox(const KernelTraits &traits,
                            const Schedule &schedule, Role role,
                            unsigned operand) const override {
    ChainLayout layout(traits, schedule);
    if (role == Role::Output) {
      if (layout.chunks.routes[operand] != ChunkLayout::Route::Tma)
        return std::nullopt;
      return Box{Axis::N, Axis::M, layout.chunks.columns, ChunkLayout::kRows};
    }
    SmallVector<ChainLayout::Tile> tiles = {layout.queries, layout.keys,
                                            layout.values};
    for (const auto &tile :
         llvm::concat<ChainLayout::Tile>(tiles, layout.biases, layout.tails))
      if (tile.input == operand)
        return tile.getBox();
    return std::nullopt;
  }
};
} // namespace

const KernelFamily &bmm::getWgmmaChainFamily() {
  static const WgmmaChainFamily family;
  return family;
}
