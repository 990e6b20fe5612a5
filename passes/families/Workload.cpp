//===- Workload.cpp - A problem in plain numbers --------------------------===//

#include "passes/families/Workload.h"

using namespace mlir;
using namespace mlir::bmm;

static double countBytes(const Problem &problem,
                         const Problem::Operand &operand) {
  if (operand.start)
    return 0;
  auto bytes = double(getByteWidth(operand.element) * operand.terms *
                      (operand.siblings.size() + 1));
  for (auto [size, stride] :
       llvm::zip(problem.getSizes(operand), operand.strides))
    bytes *= stride == 0 && (!operand.isTable() || !problem.factors.empty())
                 ? 1
                 : double(getNominal(size));
  return bytes;
}

Workload::Workload(const Problem &problem, int64_t epilogueOps)
    : KernelTraits(problem),
      batch(getNominal(getVolume(ArrayRef(problem.sizes).drop_back(3),
                                 problem.getContext()))),
      m(getNominal(along(problem.sizes, Axis::M))),
      n(getNominal(along(problem.sizes, Axis::N))),
      k(getNominal(problem.getDepth())), epilogueOps(epilogueOps),
      prologueOps((factors.size() == 2 && (isRemapped(0) || isRemapped(1))
                       ? countDecodingOps(problem.prologue)
                       : countPrologueOps(problem.prologue)) +
                  2) {
  if (chain && chain->braid && chain->braid->grouped)
    group = getNominal(problem.sizes[batchRank - 1]);
  tableRows = getNominal(
      getVolume(problem.outputs[0].tableSizes, problem.getContext()));
  // An empty problem is never launched, but still gets a schedule.
  for (int64_t *size : {&batch, &group, &m, &n, &k})
    *size = std::max<int64_t>(*size, 1);
  for (auto [index, factor] : llvm::enumerate(problem.factors))
    factorBytes[index] =
        factor.isTable() ? double((index ? n : m) * k * factors[index].bytes)
                         : countBytes(problem, factor);
  for (const Problem::Operand &input :
       llvm::concat<const Problem::Operand>(problem.modifiers, problem.inputs))
    inputBytes +=
        input.isTable() && !factors.empty() ? 0 : countBytes(problem, input);
  // A chain's gathered keys and values are the same for all rows.
  for (const Problem::Operand &input : problem.inputs)
    if (chain && input.isTable())
      inputBytes -= countBytes(problem, input) * (1 - 1 / double(m));
  for (const Problem::Operand &output : problem.outputs)
    outputBytes += countBytes(problem, output);
  for (const Problem::Operand &operand : llvm::concat<const Problem::Operand>(
           problem.factors, problem.inputs, problem.outputs))
    for (auto [pitch, stride] : llvm::zip(llvm::reverse(pitches.emplace_back()),
                                          llvm::reverse(operand.strides)))
      pitch = std::abs(double(getNominal(stride))) *
              double(getByteWidth(operand.element));
  if (cut)
    dealIntoGroups();
}

/// The groups' sizes are data. They are taken to be drawn evenly.
void Workload::dealIntoGroups() {
  int64_t &length = cut == Axis::M ? m : cut == Axis::N ? n : k;
  if (cut == Axis::K) {
    length = ceilDiv(length, batch);
    return;
  }
  double busy = 1 - std::pow(1 - 1 / double(batch), double(length));
  batch = std::max<int64_t>(std::llround(busy * double(batch)), 1);
  length = ceilDiv(length, batch);
  factorBytes[cut == Axis::M] *= busy;
}

/// The last tile of a group that needs several is half empty.
int64_t Workload::countTiles(int64_t tileM, int64_t tileN) const {
  auto count = [&](Axis axis, int64_t size, int64_t tile) {
    return cut == axis && batch > 1
               ? std::max(double(size) / double(tile) + 0.5, 1.0)
               : double(ceilDiv(size, tile));
  };
  return std::llround(double(batch) * count(Axis::M, m, tileM) *
                      count(Axis::N, n, tileN));
}
