//===- IterationSpace.h - Loops that reshapes can split ---------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_ITERATIONSPACE_H
#define BMM_PASSES_FUSE_ITERATIONSPACE_H

#include "dialect/Ops.h"
#include "passes/analysis/Extent.h"

namespace mlir::bmm {

/// The loops that one dimension of a tensor follows, outermost first. One of
/// size 1 follows none, nor does one that is looked up.
using LoopList = SmallVector<unsigned, 2>;

/// How a tensor is indexed: a list of loops for each of its dimensions.
using Indexing = SmallVector<LoopList, 4>;

/// The loops of a fused op while it grows. Looking through a reshape may split
/// a loop in two; the indexings that name it stay valid, and mean both halves.
class IterationSpace {
public:
  /// Adds a loop, or none if `size` is 1.
  LoopList addLoop(AffineExpr size);

  /// Keeps `reshape` from splitting `list`.
  void keepWhole(const LoopList &list);

  /// Splits the loops that a copy of this space has split.
  void adoptSplits(const IterationSpace &copy);

  /// The unsplit loops that `loops` stand for.
  LoopList getLeaves(ArrayRef<unsigned> loops) const;

  /// The unsplit loops of all dimensions of `indexing`, in row-major order.
  LoopList flatten(const Indexing &indexing) const;

  /// All unsplit loops, in the order in which they were added.
  LoopList getLoops() const { return getLeaves(roots); }

  AffineExpr getSize(unsigned loop) const { return loops[loop].size; }

  bool isSame(const Indexing &lhs, const Indexing &rhs) const;

  /// The indexing of a reshape to `shape`, if splitting loops can give one.
  std::optional<Indexing> reshape(const Indexing &indexing,
                                  ArrayRef<AffineExpr> shape);

private:
  struct Loop {
    AffineExpr size;
    LoopList halves;
    bool whole = false;
  };
  SmallVector<Loop> loops;
  LoopList roots;
};

/// The indexing of a tensor with `map`, given that of the map's loops.
Indexing compose(AffineMap map, const Indexing &loops);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_ITERATIONSPACE_H
