//===- Model.cpp - What all families' cost models share -------------------===//

#include "passes/schedule/Model.h"

#include "passes/schedule/CpuLayout.h"
#include "passes/schedule/Library.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

static double countBytes(const Problem &problem,
                         const Problem::Operand &operand) {
  auto bytes = double(getByteWidth(operand.element) * operand.terms *
                      (operand.siblings.size() + 1));
  for (auto [size, stride] : llvm::zip(problem.sizes, operand.strides))
    bytes *= stride == 0 ? 1 : double(getNominal(size));
  return bytes;
}

/// A tensor map has up to five dimensions: a contiguous one, and others whose
/// strides are positive multiples of 16 bytes, below 2^40.
static bool isTensorMappable(const Problem &problem, unsigned index) {
  const Problem::Operand &factor = problem.factors[index];
  auto isRepeated = [&](Axis axis) {
    return along(factor.strides, axis) == 0 && along(problem.sizes, axis) != 1;
  };
  return problem.getUnitAxis(factor) && problem.getRowAlignment(factor) == 16 &&
         !isRepeated(Axis::K) && !isRepeated(getFreeAxis(index)) &&
         llvm::count_if(ArrayRef(factor.strides).drop_back(3),
                        [](AffineExpr stride) { return stride != 0; }) <= 3 &&
         llvm::all_of(factor.strides,
                      [](AffineExpr stride) {
                        return llvm::isUInt<37>(getNominal(stride));
                      }) &&
         llvm::all_of(problem.sizes, [](AffineExpr size) {
           return llvm::isUInt<30>(getNominal(size));
         });
}

Workload::Workload(const Problem &problem, int64_t epilogueOps)
    : traits(problem), precision(problem.precision),
      batch(getNominal(getVolume(ArrayRef(problem.sizes).drop_back(3),
                                 problem.getContext()))),
      m(getNominal(along(problem.sizes, Axis::M))),
      n(getNominal(along(problem.sizes, Axis::N))),
      k(getNominal(along(problem.sizes, Axis::K))), epilogueOps(epilogueOps),
      prologueOps(countOps(problem.prologue) + 2),
      tinyBatch(isTinyBatch(problem)) {
  // An empty problem is never launched, but still gets a schedule.
  for (int64_t *size : {&batch, &m, &n, &k})
    *size = std::max<int64_t>(*size, 1);
  for (auto [index, factor] : llvm::enumerate(problem.factors)) {
    bf16 = (factor.as ? factor.as : factor.element).isBF16();
    factorBytes[index] = countBytes(problem, factor);
    tensorMappable[index] = isTensorMappable(problem, index);
    libraryMatrix[index] =
        isLibraryMatrix(problem, factor, getFreeAxis(index), Axis::K);
  }
  for (const Problem::Operand &input :
       llvm::concat<const Problem::Operand>(problem.modifiers, problem.inputs))
    inputBytes += countBytes(problem, input);
  for (const Problem::Operand &output : problem.outputs)
    outputBytes += countBytes(problem, output);
  for (const Problem::Operand &operand : llvm::concat<const Problem::Operand>(
           problem.factors, problem.inputs, problem.outputs))
    for (auto [pitch, stride] : llvm::zip(llvm::reverse(pitches.emplace_back()),
                                          llvm::reverse(operand.strides)))
      pitch = std::abs(double(getNominal(stride))) *
              double(getByteWidth(operand.element));
}

Workload::Workload(KernelOp kernel)
    : traits(kernel), precision(kernel.getPrecision()),
      tinyBatch(isTinyBatch(kernel)) {
  for (auto factor : kernel.getFactors().getAsRange<AccessAttr>())
    bf16 = (factor.getAs() ? factor.getAs() : factor.getElement()).isBF16();
  for (auto [index, factor] :
       llvm::enumerate(kernel.getFactors().getAsRange<AccessAttr>()))
    tensorMappable[index] =
        traits.factors[index].unit &&
        traits.batchRank - llvm::count(factor.getStrides().drop_back(3), 0) <=
            3;
}

int64_t bmm::countOps(Block *region) {
  if (!region)
    return 0;
  int64_t ops = 0;
  for (Operation &op : region->without_terminator())
    ops += TypeSwitch<Operation *, int64_t>(&op)
               .Case([](arith::ConstantOp) { return 0; })
               .Case([](math::PowFOp) { return 100; })
               .Case<math::ErfOp, math::LogOp>([](auto) { return 12; })
               .Case<math::ExpOp, math::TanhOp, math::SqrtOp, math::RsqrtOp,
                     arith::DivFOp>([](auto) { return 6; })
               .Default(
                   [](Operation *other) { return !isOptionalRounding(other); });
  return ops;
}

int64_t bmm::getUsableCores(const Target &target, int64_t size) {
  // A cluster lies in one GPC, and a card's GPCs are not all complete. These
  // are the clusters of 1 to 8 blocks that an H100's 132 multiprocessors hold.
  constexpr int64_t kClusters[] = {132, 66, 39, 30, 22, 17, 15, 15};
  return std::max<int64_t>(kClusters[size - 1] * target.cores / kClusters[0],
                           1) *
         size;
}

double bmm::getDramTime(const Target &target, double bytes) {
  constexpr double kEfficiency = 0.924;
  return bytes / (double(target.gbPerS) * 1e3 * kEfficiency);
}

double bmm::getSlowdown(const Target &target, double busyCores) {
  constexpr double kIdleCost = 1.02;
  double idle = std::max(1 - busyCores / double(target.cores), 0.0);
  return 1 + kIdleCost * idle * idle;
}

double bmm::getMemoryTime(const Workload &work, const Schedule &schedule,
                          const Target &target) {
  constexpr double kL2BytesPerClock = 267, kL2Room = 0.641, kWriteCost = 1,
                   kSplitLineCost = 12.5;
  constexpr double kScatterCost = 0.0754, kStaggerCost = 0.149,
                   kCrowdingCost = 0.0379;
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
  for (auto [index, factor] : llvm::enumerate(work.traits.factors)) {
    int64_t pitch = work.getRowPitch(index);
    fetched += batch * double(work.k * factor.bytes * factor.copies) *
               (index ? double(work.n) * rows : double(work.m) * columns) *
               (pitch % 32 ? kSplitLineCost : 1);
  }
  // Sums that are stored across rows fill no sector.
  if (work.traits.outputs[0].unit == Axis::M && cluster.k == 1)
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
  constexpr double kBarriers = 857, kClocksPerBlock = 20.2,
                   kClocksPerSum = 0.426, kInputClocks = 250,
                   kScalarStoreClocks = 0.168;
  if (schedule.cluster.k == 1)
    return 0;
  auto blocks = double(schedule.cluster.k),
       area = double(schedule.tile.m * schedule.tile.n);
  return kBarriers + kClocksPerBlock * blocks +
         kClocksPerSum * area * double(work.traits.countProducts()) +
         (work.traits.inputs.empty() ? 0 : kInputClocks) +
         area / blocks *
             (double(work.epilogueOps) / 128 +
              (work.traits.outputs[0].vector == 1 ? kScalarStoreClocks : 0));
}

double bmm::getChunkClocks(const Workload &work, const ChunkLayout &chunks,
                           int64_t accumulators) {
  // For each chunk, and for each of a thread's sums.
  constexpr double kChunkClocks = 329, kInputLatency = 210;
  constexpr double kOpClocks = 1.1, kTmaClocks = 6.78, kStoreClocks = 16.5,
                   kDirectClocks = 39.5;
  constexpr double kScatterClocks = 43.2, kLoadClocks = 20.6;
  double perChunk = kChunkClocks, perSum = kOpClocks * double(work.epilogueOps);
  for (auto [route, output] : llvm::zip(chunks.routes, work.traits.outputs))
    perSum += output.fold ? kTmaClocks * (output.fold.getRows() ? 4 : 2)
              : route == ChunkLayout::Route::Tma ? kTmaClocks
              : route == ChunkLayout::Route::Staged
                  ? kTmaClocks + kStoreClocks / double(output.vector)
              : output.unit == Axis::N && output.vector > 1 ? kDirectClocks
                                                            : kScatterClocks;
  for (const OperandTraits &input : work.traits.inputs)
    if (input.followsM && input.followsN) {
      perChunk += kInputLatency;
      perSum +=
          kLoadClocks * (input.unit == Axis::N && input.vector > 1 ? 1 : 2);
    }
  return double(accumulators) *
         (perSum + perChunk * 2 / double(chunks.columns));
}

double bmm::overlap(double a, double b) {
  return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b));
}
