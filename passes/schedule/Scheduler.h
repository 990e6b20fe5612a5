//===- Scheduler.h - Listing, checking and ranking schedules ----*- C++ -*-===//

#ifndef BMM_PASSES_SCHEDULE_SCHEDULER_H
#define BMM_PASSES_SCHEDULE_SCHEDULER_H

#include "passes/families/Families.h"
#include "passes/schedule/Rewrites.h"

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

/// The least that one more kernel adds, in microseconds.
double getLaunchTime();

/// A pure function of the op, its layouts and the target. It prices a repack or
/// a split by making that rewrite to a copy of the op.
class Scheduler {
public:
  /// With `bucketsRows`, it takes M to be rounded up.
  Scheduler(FusedOp op, ShapeAnalysis &shapes, const Target &target,
            bool bucketsRows = false);

  const Problem &getProblem() const { return problem; }

  Objection check(const Schedule &schedule);

  /// The microseconds that a legal schedule is expected to take.
  double estimate(const Schedule &schedule);

  /// The legal candidates, the fastest first. There is always one, unless the
  /// op is a chain, or has siblings, a prologue or reduced outputs.
  SmallVector<Candidate> rank(Matmul matmul = Matmul::Generated);

  /// The fastest schedule that is a single kernel.
  Schedule chooseSingleKernel();

private:
  /// The rules on copies and splits.
  Objection checkSteps(const Schedule &schedule) const;
  /// Those on the main kernel.
  Objection checkKernel(const Workload &work, const Schedule &schedule) const;
  /// The workloads of `main`, as it is and with `swap`.
  using Variant = std::array<Workload, 2>;
  Variant measure(FusedOp main) const;
  Variant rewrite(const Repacking &repacking, bool partial);
  /// The workload of the schedule's main kernel.
  Workload getWorkload(const Schedule &schedule);

  /// The cost of the copies before the main kernel and the sum after it.
  double estimateOthers(const Workload &work, const Schedule &schedule) const;

  void consider(const Schedule &schedule);
  void considerSplits(const Workload &work, Schedule schedule);
  void considerStreamK(const Workload &work, Schedule schedule);
  void considerFamily(Schedule variant);

  FusedOp op;
  ShapeAnalysis &shapes;
  Target target;
  bool bucketsRows;
  Problem problem;
  Variant plain;
  const Workload &whole = plain[0];
  std::map<std::pair<Repacking, bool>, Variant> variants;
  SmallVector<Candidate> candidates;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_SCHEDULER_H
