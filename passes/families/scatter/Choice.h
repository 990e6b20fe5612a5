//===- Choice.h - The one schedule of a scatter -----------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_SCATTER_CHOICE_H
#define BMM_PASSES_FAMILIES_SCATTER_CHOICE_H

#include "passes/families/Family.h"

namespace mlir::bmm {

constexpr int64_t kMostOwners = 4096;
/// For each thread of a CPU.
constexpr int64_t kElementsPerThread = 1 << 15;

/// Whether the sums must stay in registers until they are whole.
bool roundsOnce(const KernelTraits &traits);

Schedule chooseGpuScatter(const Workload &work, const Target &target);
Schedule chooseHostScatter(const Workload &work, const Target &target);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_SCATTER_CHOICE_H
