//===- Rewrites.h - The ops that a schedule stands for ----------*- C++ -*-===//
//
// Each rewrite changes an op in place, so that its results keep their memory.
// The ops that it adds have no schedule, and `shapes` knows them all. The op
// must not be empty, and its problem must have no obstacle.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_SCHEDULE_REWRITES_H
#define BMM_PASSES_SCHEDULE_REWRITES_H

#include "passes/families/Family.h"

namespace mlir::bmm {

/// What a schedule's `repack` means for one problem.
struct Repacking {
  Repacking(const Problem &problem, const Schedule &schedule);
  auto operator<=>(const Repacking &) const = default;

  /// For each factor that is copied, the axis of the copy's rows.
  std::array<std::optional<Axis>, 2> rows;
  /// See SplitPrecision.h.
  bool splitsPrecision;
};

/// Has `op` read copies of its factors, with aligned rows and with their terms
/// summed. Returns the ops that make them.
SmallVector<FusedOp> repack(FusedOp op, const Repacking &repacking,
                            ShapeAnalysis &shapes);

/// Moves the sums of `op` to a new op before it, which is returned. With
/// `most`, that sums K in parts as a `#bmm.parts` has them, and `op` adds
/// those. A chain always has parts.
FusedOp separateSums(FusedOp op, ShapeAnalysis &shapes, int64_t step = 1,
                     int64_t most = 0);

/// Has `op` reduce its results only in the parts that one block of `schedule`
/// holds. Returns the ops after it that finish them.
SmallVector<FusedOp> separateFolds(FusedOp op, const Schedule &schedule,
                                   ShapeAnalysis &shapes);

/// Whether `map` has no digits, and is not that of a table.
inline bool isPlain(AffineMap map) {
  return !map.getNumSymbols() &&
         llvm::none_of(map.getResults(), llvm::IsaPred<AffineBinaryOpExpr>);
}

/// `maps` without the loops that none of them follows. Unlike with
/// `compressUnusedDims`, each keeps its own symbols.
SmallVector<AffineMap> dropUnusedLoops(ArrayRef<AffineMap> maps);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_REWRITES_H
