//===- Summation.cpp - Long sums that do not drift ------------------------===//

#include "passes/lower/Summation.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::bmm;

/// Moves as much of `partial` into `total` as that has bits for.
static void carry(Val &total, Val &partial) {
  if (total.getElementType().isInteger()) {
    total = total + std::exchange(partial, partial.like(0));
    return;
  }
  Val sum = total + partial, dropped = partial - (sum - total);
  // An infinite sum drops nothing, where the formula gives NaN.
  Val finite = total.emitter().emit<math::AbsFOp>(dropped) <
               std::numeric_limits<double>::infinity();
  partial = select(finite, dropped, 0);
  total = sum;
}

Vals bmm::reduceInBlocks(const BlockedLoop &loop, ArrayRef<Combiner> combiners,
                         ArrayRef<Val> totals,
                         function_ref<Vals(Val, Vals)> addStep) {
  Emitter &e = loop.end.emitter();
  if (!llvm::is_contained(combiners, Combiner::Add))
    return e.loop(loop.begin, loop.end, loop.step, totals, addStep);

  // The loop carries the totals, and then the partial results. A maximum or a
  // minimum is exact, and so stays among the latter.
  size_t count = totals.size();
  Vals state(totals);
  for (auto [combiner, total] : llvm::zip(combiners, totals))
    state.push_back(combiner == Combiner::Add ? total.like(0) : total);
  int64_t length = loop.step * loop.stepsPerBlock;
  state =
      e.loop(loop.begin, loop.end, length, state, [&](Val first, Vals next) {
        Vals partial(ArrayRef(next).drop_front(count));
        partial = loop.stepsPerBlock == 1
                      ? addStep(first, partial)
                      : e.loop(first, first + min(loop.end - first, length),
                               loop.step, partial, addStep);
        for (auto [index, combiner] : llvm::enumerate(combiners))
          if (combiner == Combiner::Add)
            carry(next[index], partial[index]);
        llvm::copy(partial, next.begin() + count);
        return next;
      });
  Vals results;
  for (auto [index, combiner] : llvm::enumerate(combiners))
    results.push_back(state[combiner == Combiner::Add ? index : count + index]);
  return results;
}
