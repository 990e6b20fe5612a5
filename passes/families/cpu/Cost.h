//===- Cost.h - The time that a schedule takes on a CPU ---------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CPU_COST_H
#define BMM_PASSES_FAMILIES_CPU_COST_H

#include "passes/families/Costs.h"

namespace mlir::bmm {

/// In microseconds, on the target's nominal cores.
double estimateOnCpu(const Workload &work, const Schedule &schedule,
                     const Target &target);

/// The most threads that have enough work to be worth waking.
int64_t countCpuThreads(const Problem &problem, const Schedule &schedule,
                        const Target &target);

/// The rows of each matrix, if `work` is taken as a TinyRun.
int64_t getTinyRows(const Workload &work);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CPU_COST_H
