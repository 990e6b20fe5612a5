//===- Scheduler.h - Listing, checking and ranking schedules ----*- C++ -*-===//

#ifndef BMM_PASSES_SCHEDULE_SCHEDULER_H
#define BMM_PASSES_SCHEDULE_SCHEDULER_H

#include "passes/families/Families.h"

#include <map>

namespace mlir::bmm {

struct Candidate {
  Schedule schedule;
  double microseconds;
};

/// Who may run a product of two factors on a GPU.
enum class Matmul { Auto, Generated, Cublas };
std::optional<Matmul> parseMatmul(StringRef name);
StringRef stringifyMatmul(Matmul matmul);
constexpr StringLiteral kMatmulHint = "matmul is auto, generated or cublas";

/// A pure function of the problem, the epilogue's cost and the target.
class Scheduler {
public:
  /// `epilogue` is null for a problem that only copies or sums.
  Scheduler(Problem problem, Block *epilogue, const Target &target);

  Objection check(const Schedule &schedule);

  /// The microseconds that a legal schedule is expected to take.
  double estimate(const Schedule &schedule);

  /// The legal candidates, the fastest first. There is always one, unless the
  /// op has siblings, a prologue or reduced outputs.
  SmallVector<Candidate> rank(Matmul matmul = Matmul::Generated);

  /// The fastest schedule that is a single kernel.
  Schedule chooseSingleKernel();

private:
  /// The rules on copies and splits.
  Objection checkSteps(const Schedule &schedule) const;
  /// The workload of the schedule's main kernel.
  Workload getWorkload(const Schedule &schedule);

  /// The cost of the copies before the main kernel and the sum after it.
  double estimateOthers(const Workload &work, const Schedule &schedule) const;

  void consider(const Schedule &schedule);
  void considerSplits(const Workload &work, Schedule schedule);
  void considerStreamK(const Workload &work, Schedule schedule);
  void considerFamily(Schedule variant);

  Problem problem;
  Block *epilogue;
  int64_t epilogueOps;
  Target target;
  Workload whole;
  std::map<std::tuple<Family, Repack, bool, bool>, Workload> variants;
  SmallVector<Candidate> candidates;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_SCHEDULER_H
