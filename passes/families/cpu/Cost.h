//===- Cost.h - The time that a schedule takes on a CPU ---------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CPU_COST_H
#define BMM_PASSES_FAMILIES_CPU_COST_H

#include "passes/families/Costs.h"

namespace mlir::bmm {

// What a core of the last few years does in a clock.
constexpr double kFmas = 2, kLoads = 2, kShuffles = 1.5, kInstructions = 4.5;
constexpr double kL2Bytes = 32, kMemoryBytes = 12;
/// A thread is woken only for this many clocks of work.
constexpr double kWakeClocks = 12000;

/// In microseconds, on the target's nominal cores.
double estimateOnCpu(const Workload &work, const Schedule &schedule,
                     const Target &target);

/// The most threads that have enough of so many `clocks` to be worth waking.
int64_t countCpuThreads(const Problem &problem, double clocks);
int64_t countCpuThreads(const Problem &problem, const Schedule &schedule,
                        const Target &target);

/// The rows of each matrix, if `work` is taken as a TinyRun.
int64_t getTinyRows(const Workload &work);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CPU_COST_H
