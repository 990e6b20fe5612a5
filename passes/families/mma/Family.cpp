//===- Family.cpp - Tensor cores through mma.sync -------------------------===//

#include "passes/families/Families.h"
#include "passes/families/tiled/PipelinedFamily.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/mma/Weights.inc"

namespace {
class MmaFamily : public PipelinedFamily {
public:
  MmaFamily() : PipelinedFamily(/*tensorCores=*/true) {}

private:
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!target.hasMma())
      return "mma needs sm_80 or newer";
    if (traits.factors.size() != 2 || !traits.factors[0].half)
      return "mma needs a product of f16 or bf16";
    return std::nullopt;
  }

  Objection checkShape(const Schedule &schedule) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (!llvm::isPowerOf2_64(tile.volume()) || tile.m % (16 * workers.m) ||
        tile.n % (16 * workers.n) || tile.k % 16)
      return "an mma tile is a power of two, and at least 16x16x16 for each "
             "warp";
    return std::nullopt;
  }

  int64_t getFoldSpan(const KernelTraits &traits, const Schedule &schedule,
                      FoldAttr fold) const override {
    return fold.getRows() ? ChunkLayout::kRows
                          : getLayout(traits, schedule).chunks.columns;
  }

  bool wantsRepack(const Workload &work, unsigned factor) const override {
    return work.factors[factor].vector == 1;
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    constexpr Family kMma = Family::Mma;
    yieldFitting(work,
                 {{kMma, {32, 32, 32}, {2, 2}, 3},
                  {kMma, {16, 64, 64}, {1, 4}, 4},
                  {kMma, {16, 64, 128}, {1, 4}, 2},
                  {kMma, {16, 128, 64}, {1, 4}, 2},
                  {kMma, {16, 128, 128}, {1, 8}, 2},
                  {kMma, {32, 64, 64}, {1, 4}, 4},
                  {kMma, {32, 128, 128}, {1, 8}, 2},
                  {kMma, {64, 32, 64}, {4, 1}, 4},
                  {kMma, {64, 64, 32}, {2, 2}, 3},
                  {kMma, {64, 64, 64}, {2, 2}, 3},
                  {kMma, {64, 128, 32}, {2, 4}, 3},
                  {kMma, {128, 64, 64}, {4, 2}, 3},
                  {kMma, {128, 64, 32}, {4, 2}, 3},
                  {kMma, {128, 128, 32}, {2, 4}, 4},
                  {kMma, {128, 256, 32}, {2, 4}, 3}},
                 yield);
  }

  /// The clocks that a multiprocessor spends multiplying one stage.
  static double getMultiplyClocks(const Workload &, const Schedule &schedule,
                                  const Target &target) {
    // mma.sync reaches about two thirds of what wgmma does on Hopper.
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    double rate = double(target.tensorMacs) *
                  (target.capability == 90 ? kHopperShare : 1);
    double read =
        double((tile.m * workers.n + tile.n * workers.m) * tile.k * 2) / 128;
    return overlap(double(tile.volume()) / rate, read * kReadCost);
  }

  Costs getCosts(const Workload &work, const Schedule &schedule,
                 const PipelineLayout &layout,
                 const Target &target) const override {
    return {getMultiplyClocks(work, schedule, target),
            getChunkClocks(work, layout.chunks, layout.accumulators),
            kBlockClocks, kFewWarpsCost};
  }

  WarpTile getWarpTile(TileKernel &kernel,
                       const PipelineLayout &layout) const override {
    const MNK &size = kernel.schedule.tile, &workers = kernel.schedule.workers;
    int64_t rows = size.m / workers.m, columns = size.n / workers.n;
    auto whole = tile::FragmentType::get({rows, columns, kernel.getSumType()},
                                         {tile::Spread::Mma});
    return {kernel, whole,
            whole.with(ChunkLayout::kRows, layout.chunks.columns),
            kernel.warp / workers.n * rows, kernel.warp % workers.n * columns};
  }
};
} // namespace

const KernelFamily &bmm::getMmaFamily() {
  static const MmaFamily family;
  return family;
}
