//===- MapKernel.cpp - Pointwise ops and reductions -----------------------===//

#include "passes/families/cpu/Cpu.h"
#include "passes/families/cpu/Vectors.h"
#include "passes/lower/Epilogue.h"
#include "passes/lower/Factors.h"
#include "passes/lower/Summation.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

/// Combines the runs that `read` gives for each `step` of `depth`.
static Val reduce(const Share &share, Val depth, int64_t step, int64_t width,
                  function_ref<Val(Val k)> read) {
  Kernel &kernel = share.kernel;
  return reduceInBlocks({kernel.index(0), depth, step, kTermsPerBlock},
                        kernel.op.getCombiner(),
                        splat(kernel.getIdentity(), width),
                        [&](Val k, const Vals &partial) -> Vals {
                          return {kernel.combine(partial[0], read(k))};
                        })[0];
}

/// The reductions of a tile's columns, each in a lane.
static Val reduceColumns(const Share &share, const Coord &at) {
  Kernel &kernel = share.kernel;
  int64_t width = kernel.schedule.tile.n;
  const Operand &factor = kernel.factors[0];
  return reduce(share, share.getDepth(at), 1, width, [&](Val k) {
    // No hardware prefetcher follows a stride that crosses pages.
    constexpr int64_t kRowsAhead = 8;
    int64_t line = CpuLayout::kLineBytes / kernel.traits.factors[0].bytes;
    for (int64_t n = 0; factor.isUnit(Axis::N) && factor.base && n < width;
         n += line)
      prefetch(advance(factor.getAddress(at.moved(Axis::K, k + kRowsAhead)),
                       kernel.index(n), factor.getStoredType()));
    return FactorReader(kernel, 0, Axis::N, width)
        .read(at.moved(Axis::K, k), /*insideK=*/true)
        .to(kernel.getSumType());
  });
}

/// One reduction of a factor that is contiguous along K, with the lanes along
/// K.
static Val reduceRow(const Share &share, const Coord &at) {
  Kernel &kernel = share.kernel;
  int64_t width = kernel.schedule.tile.k, lanes = share.layout.lanes;
  auto read = [&](Val k, int64_t count, bool insideK) {
    return FactorReader(kernel, 0, Axis::K, count)
        .read(at.moved(Axis::K, k), insideK)
        .to(kernel.getSumType());
  };
  Val depth = share.getDepth(at), whole = depth / width * width;
  auto halve = [&](Val sums, int64_t until) {
    for (int64_t half = sums.getWidth() / 2; half >= until; half /= 2)
      sums = kernel.combine(slice(sums, 0, half), slice(sums, half, half));
    return sums;
  };
  Val sums = reduce(share, whole, width, width,
                    [&](Val k) { return read(k, width, /*insideK=*/true); });
  auto addTail = [&](Val k, const Vals &sum) -> Vals {
    Val run = read(k, lanes, /*insideK=*/false);
    return {
        select(getMask(depth - k, lanes), kernel.combine(sum[0], run), sum[0])};
  };
  return halve(
      kernel.e.loop(whole, depth, lanes, halve(sums, lanes), addTail)[0], 1);
}

void cpu::emitMapKernel(const Share &share) {
  Kernel &kernel = share.kernel;
  const MNK &tile = kernel.schedule.tile;
  auto emitRun = [&](const Coord &at) {
    Vals sums = kernel.forEachProduct([&](int64_t) -> Vals {
      return {tile.k > 1 ? reduceRow(share, at) : reduceColumns(share, at)};
    });
    Epilogue(kernel, {Axis::N, tile.n}, at).run(sums);
  };
  share.forEachPanel([&](const Panel &panel) {
    kernel.withinBounds(Axis::M, [&] {
      kernel.e.loop(0, panel.rows, 1, [&](Val m) {
        share.forEachRun(
            Axis::N, panel.columns, {tile.n, tile.n > 1 ? tile.n : 0},
            [&](Val n, int64_t) { emitRun(panel.origin.moved(m, n)); });
      });
    });
  });
}
