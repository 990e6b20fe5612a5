//===- SkewedRow.cpp - Vectors in a row that is not aligned ---------------===//

#include "passes/families/row/SkewedRow.h"

#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

Coord bmm::alignRun(Kernel &kernel, const Coord &at) {
  // All that follow the row are skewed alike.
  for (const Operand &operand :
       llvm::concat<const Operand>(kernel.inputs, kernel.outputs))
    if (operand.follows(Axis::N))
      return at.moved(Axis::N, kernel.index(0) - (operand.getOffset(at) &
                                                  (kernel.traits.skew - 1)));
  return at;
}

Vals bmm::loadSkewedRuns(Kernel &kernel, const Operand &input,
                         ArrayRef<Coord> places) {
  int64_t width = kernel.traits.skew;
  Val end = kernel.size(Axis::N) - 1;
  Coord last = places.front();
  along(last, Axis::N) = end - ((end - along(last, Axis::N)) & (width - 1));
  auto loadUpTo = [&](Val limit) {
    Type stored = VectorType::get(width, input.getStoredType());
    return llvm::map_to_vector(places, [&](Coord at) {
      along(at, Axis::N) = min(along(at, Axis::N), limit);
      return joinPieces(input.access.getElement(),
                        load(input.getAddress(at), stored), width);
    });
  };
  // A row's last run takes a few elements of the next, if there is one.
  Val n = along(last, Axis::N);
  return kernel.e.branch(
      input.getOffset(last) + (width - 1) > kernel.getLastOffset(input),
      [&] {
        Val tail = loadRun(kernel, input, last, Axis::N, width);
        Vals runs = loadUpTo(n - width);
        for (auto [at, run] : llvm::zip(places, runs))
          run = select(along(at, Axis::N) < n, run, tail);
        return runs;
      },
      [&] { return loadUpTo(n); });
}

namespace {
/// Which elements of a run lie inside the row, as the bits of one register.
/// Comparisons would take a predicate each, and keep it for every later use.
class Mask {
public:
  Mask(const Kernel &kernel, const Coord &at, int64_t width) : width(width) {
    Emitter &e = at[0].emitter();
    auto below = [&](Val end) {
      Val count = e.emit<arith::MaxSIOp>(min(end, width), end.like(0));
      return (e.i32(1) << count.to(e.getI32Type())) - 1;
    };
    Val n = along(at, Axis::N);
    bits = kernel.isWithinBounds(Axis::N)
               ? e.i32((1 << width) - 1)
               : below(kernel.size(Axis::N) - n) & (below(n.like(0) - n) ^ -1);
  }

  Val hasAll() const { return equal(bits, (1 << width) - 1); }
  Val has(int64_t i) const { return unequal(bits & (1 << i), 0); }

private:
  int64_t width;
  Val bits;
};
} // namespace

Val bmm::reduceSkewedRun(Kernel &kernel, const Coord &at, Val run,
                         Combiner combiner) {
  Emitter &e = kernel.e;
  Mask mask(kernel, at, run.getWidth());
  return e.branch(
      mask.hasAll(), [&] { return Vals{combineElements(combiner, run)}; },
      [&] {
        Val identity = e.constant(getIdentity(combiner, run.getElementType()));
        Vals inside;
        for (int64_t i = 0; i < run.getWidth(); ++i)
          inside.push_back(select(mask.has(i), run[i], identity));
        return Vals{pin(combineElements(combiner, concat(inside)))[0]};
      })[0];
}

void bmm::storeSkewedRun(Kernel &kernel, const Operand &output, const Coord &at,
                         Val run) {
  Emitter &e = kernel.e;
  Val address = output.getAddress(at), stored = toStored(run);
  Mask mask(kernel, at, run.getWidth());
  e.when(mask.hasAll(), [&] { store(address, stored); });
  e.when((mask.hasAll() ^ 1) & kernel.isInside(at), [&] {
    for (int64_t i = 0; i < run.getWidth(); ++i)
      e.when(mask.has(i), [&] {
        store(advance(address, i, output.getStoredType()), stored[i]);
      });
  });
}
