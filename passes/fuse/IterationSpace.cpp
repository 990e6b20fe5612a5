//===- IterationSpace.cpp - Loops that reshapes can split -----------------===//

#include "passes/fuse/IterationSpace.h"

using namespace mlir;
using namespace mlir::bmm;

LoopList IterationSpace::addLoop(AffineExpr size) {
  if (size == 1)
    return {};
  roots.push_back(loops.size());
  loops.push_back({size, {}});
  return {roots.back()};
}

void IterationSpace::keepWhole(const LoopList &list) {
  for (unsigned loop : list)
    loops[loop].whole = true;
}

void IterationSpace::adoptSplits(const IterationSpace &copy) {
  for (auto [own, other] : llvm::zip(loops, copy.loops))
    own.halves = other.halves;
  llvm::append_range(loops, llvm::drop_begin(copy.loops, loops.size()));
}

LoopList IterationSpace::getLeaves(ArrayRef<unsigned> list) const {
  LoopList leaves;
  for (unsigned loop : list) {
    if (loops[loop].halves.empty())
      leaves.push_back(loop);
    else
      leaves.append(getLeaves(loops[loop].halves));
  }
  return leaves;
}

LoopList IterationSpace::flatten(const Indexing &indexing) const {
  LoopList leaves;
  for (const LoopList &dim : indexing)
    leaves.append(getLeaves(dim));
  return leaves;
}

bool IterationSpace::isSame(const Indexing &lhs, const Indexing &rhs) const {
  return llvm::equal(lhs, rhs, [&](const LoopList &a, const LoopList &b) {
    return getLeaves(a) == getLeaves(b);
  });
}

std::optional<Indexing> IterationSpace::reshape(const Indexing &indexing,
                                                ArrayRef<AffineExpr> shape) {
  LoopList pending = flatten(indexing);
  std::reverse(pending.begin(), pending.end());
  Indexing result;
  for (AffineExpr left : shape) {
    LoopList &dim = result.emplace_back();
    while (left != 1) {
      if (pending.empty() || left == 0)
        return std::nullopt;
      unsigned loop = pending.pop_back_val();
      AffineExpr size = getSize(loop);
      if (size == 0)
        return std::nullopt;
      if (AffineExpr rest = divideExactly(left, size)) {
        left = rest;
      } else if (AffineExpr inner = divideExactly(size, left);
                 inner && !loops[loop].whole) {
        unsigned outer = loops.size();
        loops.append({{left, {}}, {inner, {}}});
        loops[loop].halves = {outer, outer + 1};
        pending.push_back(outer + 1);
        loop = outer;
        left = divideExactly(left, left);
      } else {
        return std::nullopt;
      }
      dim.push_back(loop);
    }
  }
  if (!pending.empty())
    return std::nullopt;
  return result;
}

Indexing bmm::compose(AffineMap map, const Indexing &loops) {
  Indexing result;
  for (AffineExpr expr : map.getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    result.push_back(loop ? loops[loop.getPosition()] : LoopList());
  }
  return result;
}
