//===- TinyRun.h - Products that are runs of tiny matrices ------*- C++ -*-===//

#ifndef BMM_PASSES_ANALYSIS_TINYRUN_H
#define BMM_PASSES_ANALYSIS_TINYRUN_H

#include "passes/analysis/Problem.h"

namespace mlir::bmm {

/// Matrices with no larger size have their sizes and strides compiled in.
constexpr int64_t kTinySize = 16, kTinyStride = 256;

/// A product as a run of tiny matrices: along the last batch loop or, if M is
/// not tiny, along M, each row being a matrix. Unknown numbers are negative.
class TinyRun {
public:
  /// An entry for the run, M, N and K.
  using Nest = std::array<int64_t, 4>;

  /// Takes a size for each of the loops (batch..., M, N, K).
  explicit TinyRun(ArrayRef<int64_t> loopSizes);
  explicit TinyRun(const Problem &problem);

  Nest select(ArrayRef<int64_t> strides) const;
  /// The elements from the first of a matrix to its last.
  int64_t getSpan(const Nest &strides) const;

  bool byRows;
  /// The loop of the run; negative if there is none.
  int loop;
  Nest sizes;
};

/// Whether this is such a run, and the matrices of each factor lie close
/// together.
bool isTinyBatch(const Problem &problem);
bool isTinyBatch(KernelOp kernel);

} // namespace mlir::bmm

#endif // BMM_PASSES_ANALYSIS_TINYRUN_H
