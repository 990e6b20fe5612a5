//===- Steps.h - The kernels that a schedule stands for ---------*- C++ -*-===//

#ifndef BMM_PASSES_SCHEDULE_STEPS_H
#define BMM_PASSES_SCHEDULE_STEPS_H

#include "passes/analysis/Problem.h"

namespace mlir::bmm {

/// A problem after a schedule's `repack`, `swap` and `split`, in that order.
struct Steps {
  Steps(Problem problem, const Schedule &schedule);

  /// The copy that fills each factor of `main`, if it is repacked.
  std::array<std::optional<Problem>, 2> repacks;
  Problem main;
  /// Whether those copies write each f32 as four bf16 values; see
  /// SplitPrecision.h.
  bool splitsPrecision = false;
  /// With a split: the length of a part of K, and the sum over the parts.
  AffineExpr partLength;
  std::optional<Problem> combine;
};

/// The length of each part but the last: a whole number of steps for each block
/// of a cluster.
template <typename Extent>
Extent getPartLength(Extent k, const Schedule &schedule) {
  int64_t step = schedule.tile.k * schedule.cluster.k;
  int64_t stride = step * schedule.split;
  if constexpr (std::is_integral_v<Extent>)
    return llvm::divideCeilSigned(k, stride) * step;
  else
    return k.ceilDiv(stride) * step;
}

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_STEPS_H
