//===- Layout.h - Registers, blocks and scratch on a CPU --------*- C++ -*-===//
//
// What a schedule of the cpu family stands for. The chooser, the verifier, the
// outliner and the lowering all read this, so they cannot disagree.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_CPU_LAYOUT_H
#define BMM_PASSES_FAMILIES_CPU_LAYOUT_H

#include "passes/analysis/TinyRun.h"
#include "passes/families/Family.h"

namespace mlir::bmm {

/// What the lanes of a vector run over.
enum class CpuCore {
  /// N or K, in a kernel that has no product.
  Map,
  /// N: an element of the lhs times a row of the rhs.
  Outer,
  /// K: rows of both factors, with the lanes added up at the end.
  Dot,
  /// The outputs of several whole matrices.
  Batch,
};

/// A thread's scratch memory: | packed rhs | packed lhs | sums | partial sums |
///
/// A packed *word* has the type of a sum. It holds one element of a factor, or
/// two of bf16 that are adjacent along K.
struct CpuLayout : Footprint {
  CpuLayout(const KernelTraits &traits, const Schedule &schedule,
            const Target &target);

  static constexpr int64_t kMaxLanes = 16, kLineBytes = 64;
  /// A pass over no more of K is short: caches can follow each of its lines.
  static constexpr int64_t kShortPass = 32;
  /// One over more than this is deep: a tile's part of the rhs outgrows L1.
  static constexpr int64_t kDeepPass = 128;

  CpuCore core;
  int64_t lanes;
  /// The elements in a word.
  int64_t pair;
  /// The steps of an outer product in one turn of its loop.
  int64_t unroll;
  /// The vector registers that the innermost loop needs.
  int64_t registers;
  /// The rows that are whole tiles and whole vectors. The lhs is packed, and a
  /// transposed output is stored, a strip at a time.
  int64_t strip;
  /// The schedule's block, rounded up to whole strips, tiles and vectors.
  MNK block;
  std::array<bool, 2> packs;
  /// The axis along which the epilogue runs.
  Axis outputAxis;
  /// The words from one row to the next: of a factor that is packed along K,
  /// and of sums.
  int64_t packedPitch, sumPitch;
  int64_t lhsOffset, sumsOffset, partialOffset;
};

/// The columns that share an element of a folded output; 0 if there can be
/// none.
int64_t getCpuFoldSpan(const Schedule &schedule);

/// The items of work that threads share: a row of tiles across one block, or a
/// group of tiny matrices.
AffineExpr countCpuBlocks(const Problem &problem, const Schedule &schedule,
                          const Target &target);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CPU_LAYOUT_H
