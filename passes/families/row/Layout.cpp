//===- Layout.cpp - How threads share a row -------------------------------===//

#include "passes/families/row/Layout.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

/// Whether `operand` is moved for each element of a row that it follows.
static bool isWhole(const OperandTraits &operand) {
  return !operand.fold && !operand.remap;
}

RowLayout::RowLayout(const KernelTraits &traits, const Schedule &schedule)
    : columns(RowOperands(traits).across && schedule.workers.m > 1 &&
              schedule.cluster.n == 1),
      elements(schedule.tile.n / schedule.workers.n), run(1),
      warpsPerRow(llvm::divideCeilSigned(
          schedule.workers.n *
              (columns ? std::min(schedule.workers.m, kWarpSize) : 1),
          kWarpSize)),
      skewed(traits.skew > 1 && schedule.workers.n >= kWarpSize &&
             elements % traits.skew == 0),
      oneStep(traits.longestRow &&
              *traits.longestRow + (skewed ? traits.skew - 1 : 0) <=
                  schedule.tile.n * schedule.cluster.n),
      turns(schedule.tile.m / schedule.workers.m) {
  threads = schedule.workers.volume();
  for (const OperandTraits &operand :
       llvm::concat<const OperandTraits>(traits.inputs, traits.outputs))
    if (operand.unit == Axis::N && isWhole(operand))
      run = std::max(run, std::gcd(operand.vector, elements));
  if (skewed)
    run = traits.skew;
  pitch = run * schedule.workers.n * schedule.cluster.n;
  wholeRuns = std::min(elements / run, traits.shortestRow / pitch);
  laterRuns =
      std::min<int64_t>(elements / run, columns && run < 4 ? 8 / run : 2);
  // A thread keeps its first elements of each input that follows the row,
  // widened if they are the row's own. Scalar loads that are clamped also need
  // addresses.
  bool clamped = !skewed && 2 * wholeRuns < elements / run;
  int64_t bytes = 0, widest = 4;
  for (const OperandTraits &input : traits.inputs) {
    if (input.iota)
      continue;
    widest = std::max(widest, input.followsN ? input.bytes : 0);
    if (input.followsN)
      bytes += std::max<int64_t>(input.bytes, input.followsM ? 4 : 2) +
               (input.vector == 1 && clamped ? 4 : 0);
  }
  // Each later step holds two more runs of them. The places of many runs leave
  // no room for a skew's or a cluster's values.
  bool crowded =
      run > 1 && elements > 4 * run && (skewed || schedule.cluster.n > 1);
  int64_t held = elements + (oneStep ? 0 : std::min(elements, 2 * run)) +
                 (crowded ? elements / run : 0);
  int64_t folds = traits.countFolds();
  registers = llvm::alignTo((folds ? (folds + 2) * elements + 8 : 0) +
                                held * std::max(bytes, widest) / 4 +
                                4 * widest + (oneStep ? 16 : 32),
                            8);
  blocksPerCore =
      std::clamp<int64_t>(kRegisterFile / (registers * threads), 1, 16);
  bufferBytes = 8 * schedule.cluster.n * schedule.workers.m * warpsPerRow;
  if (warpsPerRow > 1)
    sharedBytes = 2 * (bufferBytes + kBarrierBytes);
  if (folds && schedule.workers.m > 1) {
    foldOffset = int64_t(llvm::alignTo(sharedBytes, 128));
    sharedBytes = foldOffset + 4 * threads * elements;
  }
}

RowOperands::RowOperands(const KernelTraits &traits) {
  auto hasInputAlong = [&](Axis unit) {
    return llvm::any_of(traits.inputs, [&](const OperandTraits &input) {
      return input.unit == unit && input.followsM && input.followsN &&
             !input.iota;
    });
  };
  across = hasInputAlong(Axis::M) && !hasInputAlong(Axis::N);
  for (const OperandTraits &operand :
       llvm::concat<const OperandTraits>(traits.inputs, traits.outputs)) {
    if (operand.iota || !isWhole(operand))
      continue;
    count += operand.followsN;
    if (operand.followsN)
      bytes = std::max(bytes, operand.bytes);
    if (operand.unit == Axis::N)
      vector = std::max(vector, operand.vector);
  }
}
