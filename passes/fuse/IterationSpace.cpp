//===- IterationSpace.cpp - Loops that reshapes can split -----------------===//

#include "passes/fuse/IterationSpace.h"

using namespace mlir;
using namespace mlir::bmm;

LoopList IterationSpace::addLoop(int64_t size) {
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
                                                ArrayRef<int64_t> shape) {
  LoopList pending = flatten(indexing);
  std::reverse(pending.begin(), pending.end());
  // A ? can only stay whole, which is certain if it is the only one.
  bool oneUnknown = llvm::count_if(shape, ShapedType::isDynamic) == 1;
  Indexing result;
  for (int64_t left : shape) {
    LoopList &dim = result.emplace_back();
    while (left != 1) {
      if (pending.empty())
        return std::nullopt;
      unsigned loop = pending.pop_back_val();
      int64_t size = getSize(loop);
      if (size == left && (size > 0 || oneUnknown)) {
        dim.push_back(loop);
        break;
      }
      if (size <= 0 || left <= 0 || (left % size && size % left) ||
          (size > left && loops[loop].whole))
        return std::nullopt;
      if (size > left) {
        unsigned outer = loops.size();
        loops.append({{left, {}}, {size / left, {}}});
        loops[loop].halves = {outer, outer + 1};
        pending.push_back(outer + 1);
        loop = outer;
      }
      dim.push_back(loop);
      left /= getSize(loop);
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
