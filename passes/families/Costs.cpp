//===- Costs.cpp - What the families' cost models share -------------------===//

#include "passes/families/Costs.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/Weights.inc"

SmallVectorImpl<Weight> &bmm::getWeights() {
  static SmallVector<Weight, 0> all;
  return all;
}

double bmm::getDramTime(const Target &target, double bytes) {
  // Of the peak, as a large copy gets it.
  constexpr double kEfficiency = 0.924;
  return bytes / (double(target.gbPerS) * 1e3 * kEfficiency);
}

double bmm::getSlowdown(const Target &target, double busyCores) {
  double idle = std::max(1 - busyCores / double(target.cores), 0.0);
  return 1 + kIdleCost * idle * idle;
}

double bmm::overlap(double a, double b) {
  return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b));
}
