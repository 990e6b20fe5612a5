//===- Costs.h - What the families' cost models share -----------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_COSTS_H
#define BMM_PASSES_FAMILIES_COSTS_H

#include "passes/families/Family.h"
#include "passes/families/Weights.h"

namespace mlir::bmm {

/// The time to move `bytes` to or from DRAM, in microseconds.
double getDramTime(const Target &target, double bytes);

/// How much longer that takes if only `busyCores` multiprocessors ask for them.
double getSlowdown(const Target &target, double busyCores);

/// The larger of two times that overlap, and a little more where they are near.
double overlap(double a, double b);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_COSTS_H
