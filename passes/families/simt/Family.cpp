//===- Family.cpp - Register-blocked outer products -----------------------===//
//
// Each thread owns runs of up to four rows and columns, which interleave with
// its neighbours', so that a warp's loads from shared memory are contiguous
// vectors.
//
//===----------------------------------------------------------------------===//

#include "passes/families/Families.h"
#include "passes/families/tiled/PipelinedFamily.h"
#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/simt/Weights.inc"

constexpr int64_t kLanesDown = 4, kLanesAcross = 8;

namespace {
class SimtFamily : public PipelinedFamily {
public:
  SimtFamily() : PipelinedFamily(/*tensorCores=*/false) {}

private:
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!target.isGpu())
      return "simt needs a GPU";
    if (traits.factors.size() != 2)
      return "simt needs a product";
    return std::nullopt;
  }

  Objection checkShape(const Schedule &schedule) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    if (workers.m < 4 || workers.n < 8 || tile.m % (2 * workers.m) ||
        tile.n % (2 * workers.n) || tile.k < 8)
      return "simt needs at least 4x8 workers, a multiple of 2x2 sums for "
             "each, and a K of 8";
    return std::nullopt;
  }

  int64_t getFoldSpan(const KernelTraits &, const Schedule &schedule,
                      FoldAttr fold) const override {
    return fold.getRows() ? 0
                          : schedule.tile.n / schedule.workers.n * kLanesAcross;
  }

  /// An outer product wants whole vectors along M and N.
  bool wantsRepack(const Workload &work, unsigned index) const override {
    const OperandTraits &factor = work.factors[index];
    return (index ? work.m : work.n) >= 256 &&
           (factor.unit != getFreeAxis(index) ||
            factor.vector * factor.bytes < 16);
  }

  Axis getRepackAxis(const Problem &, unsigned factor) const override {
    return getFreeAxis(factor);
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    constexpr Family kSimt = Family::Simt;
    yieldFitting(work,
                 {{kSimt, {16, 32, 16}, {8, 16}, 3},
                  {kSimt, {32, 32, 32}, {8, 16}, 3},
                  {kSimt, {32, 64, 16}, {8, 16}, 3},
                  {kSimt, {64, 32, 16}, {16, 8}, 3},
                  {kSimt, {64, 64, 16}, {16, 16}, 3},
                  {kSimt, {64, 64, 16}, {8, 16}, 3},
                  {kSimt, {64, 128, 16}, {8, 16}, 3},
                  {kSimt, {128, 64, 16}, {16, 8}, 3},
                  {kSimt, {48, 64, 16}, {8, 16}, 3},
                  {kSimt, {96, 64, 16}, {8, 16}, 3},
                  {kSimt, {96, 96, 16}, {8, 16}, 3},
                  {kSimt, {96, 128, 16}, {8, 16}, 3},
                  {kSimt, {128, 96, 16}, {16, 8}, 3},
                  {kSimt, {128, 128, 32}, {16, 16}, 3},
                  {kSimt, {128, 128, 16}, {8, 16}, 3},
                  {kSimt, {128, 128, 16}, {16, 16}, 3},
                  {kSimt, {128, 256, 16}, {16, 16}, 3}},
                 yield);
  }

  /// The clocks that a multiprocessor spends multiplying one stage.
  static double getMultiplyClocks(const Workload &work,
                                  const Schedule &schedule,
                                  const Target &target) {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    int64_t bytes = work.getSumBytes();
    double rate = double(bytes == 8 ? target.f64Macs : target.f32Macs);
    double read =
        double((tile.m * workers.n + tile.n * workers.m) * tile.k * bytes) /
        512;
    bool crowded = tile.m * tile.n > 64 * workers.volume();
    return overlap(double(tile.volume()) / rate *
                           (crowded ? kCrowdedCost : kFmaCost) +
                       read * kReadIssue,
                   read * kReadCost);
  }

  /// The clocks that a warp takes to finish each of a thread's sums.
  static double getSumClocks(const Workload &work) {
    double clocks = kSumClocks + kOpClocks * double(work.epilogueOps) +
                    kScalarClocks * 4 / double(work.outputs[0].vector);
    for (const OperandTraits &input : work.inputs)
      clocks += input.followsM && input.followsN ? kInputClocks : 0;
    return clocks;
  }

  Costs getCosts(const Workload &work, const Schedule &schedule,
                 const PipelineLayout &layout,
                 const Target &target) const override {
    return {getMultiplyClocks(work, schedule, target),
            double(layout.accumulators) * getSumClocks(work), kBlockClocks,
            kFewWarpsCost};
  }

  bool isLong(const Schedule &schedule, int64_t depth,
              const Target &target) const override {
    constexpr int64_t kLongClocks = 4096;
    return TiledFamily::isLong(schedule, depth, target) ||
           schedule.tile.m * schedule.tile.n * depth >=
               kLongClocks * target.f32Macs;
  }

  /// A chunk has one row of each thread.
  WarpTile getWarpTile(TileKernel &kernel,
                       const PipelineLayout &) const override {
    const MNK &size = kernel.schedule.tile, &workers = kernel.schedule.workers;
    Type element = kernel.getSumType();
    int64_t rows = size.m / workers.m, columns = size.n / workers.n,
            vector = 16 / getByteWidth(element),
            across = workers.n / kLanesAcross;
    tile::Layout runs{tile::Spread::Fma, std::gcd(rows, vector),
                      std::gcd(columns, vector)};
    auto whole = tile::FragmentType::get(
        {rows * kLanesDown, columns * kLanesAcross, element}, runs);
    runs.step = std::exchange(runs.runRows, 1);
    return {kernel, whole,
            tile::FragmentType::get({kLanesDown, whole.getColumns(), element},
                                    runs),
            kernel.warp / across * whole.getRows(),
            kernel.warp % across * whole.getColumns()};
  }
};
} // namespace

const KernelFamily &bmm::getSimtFamily() {
  static const SimtFamily family;
  return family;
}
