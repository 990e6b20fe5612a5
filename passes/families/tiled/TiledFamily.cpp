//===- TiledFamily.cpp - What the families with tiles share ---------------===//

#include "passes/families/tiled/TiledFamily.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/tiled/Weights.inc"

bool TiledFamily::isLong(const Schedule &schedule, int64_t depth,
                         const Target &) const {
  constexpr int64_t kLongSteps = 16;
  return schedule.streamK || depth >= kLongSteps * schedule.tile.k;
}

LaunchShape TiledFamily::getLaunchShape(const Problem &problem,
                                        const Schedule &schedule,
                                        const Target &target) const {
  const MNK &tile = schedule.tile, &cluster = schedule.cluster;
  KernelTraits traits(problem);
  LaunchShape shape{
      countTiles(problem, tile.m * cluster.m, tile.n * cluster.n) *
          cluster.volume(),
      getFootprint(traits, schedule)};
  std::optional<int64_t> blocks = getConstant(shape.blocks);
  if (auto slots = countPersistentBlocks(traits, schedule, target)) {
    blocks = std::min(blocks.value_or(*slots), *slots);
    shape.blocks = getAffineConstantExpr(*blocks, problem.getContext());
  }
  // Blocks go wherever the kernel before leaves room first. If all of a long
  // kernel fits on the GPU at once, each asks for so much shared memory that no
  // multiprocessor takes more than its share.
  if (blocks &&
      isLong(schedule, getNominal(problem.getDepth()) / cluster.k, target)) {
    int64_t share = ceilDiv(*blocks, target.getUsableCores(cluster.volume()));
    shape.footprint.sharedBytes =
        std::max(shape.footprint.sharedBytes, target.sharedBytes / (share + 1));
  }
  if (schedule.streamK) {
    shape.flags = *blocks * shape.footprint.threads / kWarpSize;
    shape.scratchBytes = *blocks * tile.m * tile.n * traits.getSumBytes();
  }
  return shape;
}

double bmm::getMemoryTime(const Workload &work, const Schedule &schedule,
                          const Target &target) {
  const MNK &tile = schedule.tile, &cluster = schedule.cluster;
  auto [lhs, rhs] = work.factorBytes;
  // Tiles are taken in bands of rows. A band reads its part of the lhs once if
  // L2 can keep it, and all of the rhs again if L2 cannot keep that.
  double room = double(target.l2Bytes) * kL2Room, batch = double(work.batch);
  double bands = std::ceil(double(work.m) / double(kBandRows));
  auto columns = double(ceilDiv(work.n, tile.n * cluster.n));
  auto rows = double(ceilDiv(work.m, tile.m * cluster.m));
  double wavesPerBand = rows / bands * columns * double(cluster.m * cluster.n) /
                        double(target.cores);
  double dram =
      work.inputBytes + (work.partial ? 0 : work.outputBytes * kWriteCost) -
      work.cachedBytes +
      lhs * (lhs / batch / bands > room ? std::max(wavesPerBand, 1.0) : 1) +
      rhs * (rhs / batch > room ? bands : 1);

  // Each tile reads its own factors from L2, in whole sectors.
  double fetched = 0;
  for (auto [index, factor] : llvm::enumerate(work.factors)) {
    int64_t pitch = work.getRowPitch(index);
    fetched += batch * double(work.k * factor.bytes * factor.copies) *
               (index ? double(work.n) * rows : double(work.m) * columns) *
               (pitch % 32 ? kSplitLineCost : 1);
  }
  // Sums that are stored across rows fill no sector.
  if (work.outputs[0].unit == Axis::M && cluster.k == 1)
    dram += kScatterCost * work.outputBytes;
  // Under stream-K, blocks are out of step, and share less of what they read.
  if (schedule.streamK && lhs + rhs > room)
    dram += kStaggerCost * fetched *
            std::min(1.0, 2 * double(target.cores) / (batch * rows * columns));
  // A large cluster's blocks crowd into the same GPCs, and share their links.
  return (1 + kCrowdingCost * double(cluster.k - 1)) *
         overlap(getDramTime(target, dram),
                 (fetched + work.inputBytes + work.outputBytes) /
                     (kL2BytesPerClock * double(target.cores * target.mhz)));
}

double bmm::getExchangeClocks(const Workload &work, const Schedule &schedule) {
  if (schedule.cluster.k == 1)
    return 0;
  auto blocks = double(schedule.cluster.k),
       area = double(schedule.tile.m * schedule.tile.n);
  return kBarriers + kClocksPerBlock * blocks +
         kClocksPerSum * area * double(work.countProducts()) +
         (work.inputs.empty() ? 0 : kInputClocks) +
         kScalarSideClocks * area / blocks * double(work.getSideDepth()) +
         area / blocks *
             (double(work.epilogueOps) / 128 +
              (work.outputs[0].vector == 1 ? kScalarStoreClocks : 0));
}

double bmm::getChunkClocks(const Workload &work, const ChunkLayout &chunks,
                           int64_t accumulators) {
  double perChunk = kChunkClocks, perSum = kOpClocks * double(work.epilogueOps);
  for (auto [route, output] : llvm::zip(chunks.routes, work.outputs))
    perSum += output.fold ? kTmaClocks * (output.fold.getRows() ? 4 : 2)
              : route == ChunkLayout::Route::Tma ? kTmaClocks
              : route == ChunkLayout::Route::Staged
                  ? kTmaClocks + kStoreClocks / double(output.vector)
              : output.unit == Axis::N && output.vector > 1 ? kDirectClocks
                                                            : kScatterClocks;
  perSum += kSideClocks * double(work.getSideDepth());
  for (const OperandTraits &input : work.inputs)
    if (input.followsM && input.followsN) {
      perChunk += kInputLatency;
      perSum +=
          kLoadClocks * (input.unit == Axis::N && input.vector > 1 ? 1 : 2);
    }
  return double(accumulators) *
         (perSum + perChunk * 2 / double(chunks.columns));
}
