//===- Model.cpp - What all families' cost models share -------------------===//

#include "passes/schedule/Model.h"

#include "passes/schedule/Library.h"

using namespace mlir;
using namespace mlir::bmm;

static double countBytes(const Problem &problem,
                         const Problem::Operand &operand) {
  auto bytes = double(getByteWidth(operand.element) * operand.terms);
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
      k(getNominal(along(problem.sizes, Axis::K))), epilogueOps(epilogueOps) {
  // An empty problem is never launched, but still gets a schedule.
  for (int64_t *size : {&batch, &m, &n, &k})
    *size = std::max<int64_t>(*size, 1);
  for (auto [index, factor] : llvm::enumerate(problem.factors)) {
    factorBytes[index] = countBytes(problem, factor);
    tensorMappable[index] = isTensorMappable(problem, index);
    libraryMatrix[index] =
        isLibraryMatrix(problem, factor, getFreeAxis(index), Axis::K);
  }
  for (const Problem::Operand &input : problem.inputs)
    inputBytes += countBytes(problem, input);
  for (const Problem::Operand &output : problem.outputs)
    outputBytes += countBytes(problem, output);
}

Workload::Workload(KernelOp kernel)
    : traits(kernel), precision(kernel.getPrecision()) {
  for (auto [index, factor] :
       llvm::enumerate(kernel.getFactors().getAsRange<AccessAttr>()))
    tensorMappable[index] =
        traits.factors[index].unit &&
        traits.batchRank - llvm::count(factor.getStrides().drop_back(3), 0) <=
            3;
}

int64_t bmm::getUsableCores(const Target &target, int64_t size) {
  // A cluster lies in one GPC. Those have up to 18 multiprocessors, in pairs,
  // and a card's GPCs are not all complete.
  int64_t cores = size <= 2 ? target.cores : target.cores * 10 / 11;
  return std::max(cores / size, int64_t(1)) * size;
}

double bmm::getDramTime(const Target &target, double bytes) {
  constexpr double kEfficiency = 0.9;
  return bytes / (double(target.gbPerS) * 1e3 * kEfficiency);
}

double bmm::getDramBytes(const Workload &work, const Schedule &schedule,
                         const Target &target) {
  double bytes = work.inputBytes + (work.partial ? 0 : work.outputBytes);
  auto [lhs, rhs] = work.factorBytes;
  // Tiles are taken in bands of rows. A band reads its part of the lhs once if
  // L2 can keep it, and all of the rhs again if L2 cannot keep that.
  double room = double(target.l2Bytes) / 2, batch = double(work.batch);
  double bands = std::ceil(double(work.m) / double(kBandRows));
  double wavesPerBand = double(ceilDiv(work.n, schedule.tile.n)) *
                        double(std::min(work.m, kBandRows)) /
                        double(schedule.tile.m * target.cores);
  bytes += lhs * (lhs / batch / bands > room ? std::max(wavesPerBand, 1.0) : 1);
  return bytes + rhs * (rhs / batch > room ? bands : 1);
}

double bmm::getExchangeClocks(const Schedule &schedule) {
  constexpr double kBarriers = 1200, kClocksPerSum = 0.16;
  if (schedule.cluster.k == 1)
    return 0;
  return kBarriers + kClocksPerSum * double(schedule.tile.m * schedule.tile.n);
}

double bmm::overlap(double a, double b) {
  return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b));
}
