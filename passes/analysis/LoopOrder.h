//===- LoopOrder.h - From a fused op's loops to a problem's -----*- C++ -*-===//

#ifndef BMM_PASSES_ANALYSIS_LOOPORDER_H
#define BMM_PASSES_ANALYSIS_LOOPORDER_H

#include "passes/analysis/Problem.h"

namespace mlir::bmm {

/// Merges an op's loops, and puts them in the order (batch..., M, N, K).
/// Operands and results are numbered together, as their maps are.
class LoopOrder {
public:
  /// One loop, with the stride of each operand along it.
  struct Loop {
    AffineExpr size;
    Extents strides;
    /// The op's loops that it stands for.
    SmallVector<int64_t, 2> merged;
    /// For the operands that do not just follow it, what their strides go by.
    SmallVector<std::pair<unsigned, Digits>, 0> digits;

    /// Whether this loop and `inner` walk memory as one loop would.
    bool continues(const Loop &inner) const {
      return digits.empty() && inner.digits.empty() &&
             llvm::all_of(llvm::zip(strides, inner.strides), [&](auto pair) {
               return std::get<0>(pair) ==
                      multiply(std::get<1>(pair), inner.size);
             });
    }
  };

  using List = SmallVector<Loop, 4>;

  LoopOrder(FusedOp op, ShapeAnalysis &shapes);

protected:
  /// The tensor whose order the loops take: the first output, or a lone factor
  /// that is far larger and is read across its sums.
  unsigned getLeader();

  FusedOp op;
  ShapeAnalysis &shapes;
  SmallVector<AffineMap> maps;
  unsigned output;
  bool product;
  Loop unit, k;
  /// The op's loops, and the problem's.
  List loops, order;
  std::array<const Loop *, 2> terms = {};
  /// It has only what the order tells: no sizes and no operands.
  Problem problem;

private:
  void follow(unsigned index, ArrayRef<AffineExpr> strides);
  void findRepeat(List &batch, List &ms);
  std::optional<unsigned> findAcross(const List &others, const Loop &n);
  void orderLoops();
  void orderGroupedLoops();
  void orderChainLoops();
  SmallVector<unsigned> getStreamedFactors() const;
  void addPartLoop();
};

} // namespace mlir::bmm

#endif // BMM_PASSES_ANALYSIS_LOOPORDER_H
