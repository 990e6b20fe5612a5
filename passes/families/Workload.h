//===- Workload.h - A problem in plain numbers ------------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_WORKLOAD_H
#define BMM_PASSES_FAMILIES_WORKLOAD_H

#include "passes/analysis/Traits.h"

namespace mlir::bmm {

inline int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// A kernel's traits with the sizes of one launch, which a cost model needs.
/// Symbolic sizes have nominal values.
struct Workload : KernelTraits {
  Workload(const Problem &problem, int64_t epilogueOps);

  /// With groups, these are of those that are expected to have any work.
  int64_t batch = 1, m = 1, n = 1, k = 1;
  /// The matrices of the batch that a braid adds up for one result.
  int64_t group = 1;
  /// The bytes of each factor, and of all inputs and outputs.
  std::array<double, 2> factorBytes = {};
  double inputBytes = 0, outputBytes = 0;
  /// Of the factors' bytes, those that a repack has just left in L2.
  double cachedBytes = 0;
  /// For each operand, the bytes from one element to the next along the
  /// innermost batch loop, M, N and K.
  SmallVector<std::array<double, 4>> pitches;
  /// The elements that the indices of an update can name.
  int64_t tableRows = 1;
  /// The instructions that the epilogue spends on one element.
  int64_t epilogueOps = 0;
  /// And the prologue on one of a factor.
  int64_t prologueOps = 0;

  /// The bytes from one of a factor's contiguous rows to the next.
  int64_t getRowPitch(size_t factor) const {
    return int64_t(pitches[factor][isKMajor(factor) ? 1 + factor : 3]);
  }
  int64_t countTiles(int64_t tileM, int64_t tileN) const;
  /// How far along M or N a tile may have to reach, to take all of a matrix.
  int64_t getReach(Axis axis) const {
    return (axis == Axis::M ? m : n) * (cut == axis && batch > 1 ? 2 : 1);
  }

private:
  void dealIntoGroups();
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_WORKLOAD_H
