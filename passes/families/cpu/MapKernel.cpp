//===- MapKernel.cpp - Pointwise ops and reductions -----------------------===//

#include "passes/families/cpu/Cpu.h"
#include "passes/lower/Epilogue.h"
#include "passes/lower/Factors.h"
#include "passes/lower/Summation.h"
#include "passes/lower/cpu/Sweep.h"
#include "passes/lower/cpu/Turntable.h"
#include "passes/lower/cpu/Vectors.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

static Val readFactor(const Sweep &sweep, const Coord &at, int64_t width,
                      bool insideK) {
  Kernel &kernel = sweep.kernel;
  sweep.prefetch(kernel.factors, at, width);
  sweep.prefetch(kernel.modifiers, at, width);
  return FactorReader(kernel, 0, sweep.inner, width)
      .read(at, insideK, /*wide=*/kernel.op.getCombiner() == Combiner::Add)
      .to(kernel.getSumType());
}

/// The reductions of a tile's columns, each in a lane.
static Val reduceColumns(const Share &share, const Coord &at) {
  Kernel &kernel = share.kernel;
  int64_t width = kernel.schedule.tile.n;
  SmallVector<Role> turned;
  if (share.layout.packs[0])
    turned = {Role::Factor, Role::Modifier};
  Sweep sweep{kernel, Axis::N, Axis::K, kernel.index(width)};
  return Turntable(kernel, {Axis::K, Axis::N, width}, at, share.getDepth(at),
                   turned, advance(share.scratch, share.layout.lhsOffset))
      .reduce(kernel.op.getCombiner(), splat(kernel.getIdentity(), width),
              [&](Val k, const Vals &partial) -> Vals {
                return {kernel.combine(partial[0],
                                       readFactor(sweep, at.moved(Axis::K, k),
                                                  width, /*insideK=*/true))};
              })[0];
}

/// One reduction of a factor that is contiguous along K, with the lanes along
/// K.
static Val reduceRow(const Share &share, const Coord &at) {
  Kernel &kernel = share.kernel;
  int64_t width = kernel.schedule.tile.k, lanes = share.layout.lanes;
  Sweep sweep{kernel, Axis::K, Axis::N, kernel.size(Axis::K)};
  Val depth = share.getDepth(at), whole = depth / width * width;
  auto halve = [&](Val sums, int64_t until) {
    for (int64_t half = sums.getWidth() / 2; half >= until; half /= 2)
      sums = kernel.combine(slice(sums, 0, half), slice(sums, half, half));
    return sums;
  };
  Val sums = reduceInBlocks(
      {kernel.index(0), whole, width, kTermsPerBlock}, kernel.op.getCombiner(),
      splat(kernel.getIdentity(), width),
      [&](Val k, const Vals &partial) -> Vals {
        return {kernel.combine(partial[0],
                               readFactor(sweep, at.moved(Axis::K, k), width,
                                          /*insideK=*/true))};
      })[0];
  auto addTail = [&](Val k, const Vals &sum) -> Vals {
    Val run = readFactor(sweep, at.moved(Axis::K, k), lanes, /*insideK=*/false);
    return {
        select(getMask(depth - k, lanes), kernel.combine(sum[0], run), sum[0])};
  };
  return halve(
      kernel.e.loop(whole, depth, lanes, halve(sums, lanes), addTail)[0], 1);
}

void cpu::emitMapKernel(const Share &share) {
  Kernel &kernel = share.kernel;
  const MNK &tile = kernel.schedule.tile;
  auto emitRun = [&](const Coord &at, Val lineLength) {
    Sweep sweep{kernel, Axis::N, Axis::M, lineLength};
    if (tile.k == 1) {
      sweep.prefetch(kernel.inputs, at, tile.n);
      sweep.prefetch(kernel.outputs, at, tile.n);
    }
    Vals sums = kernel.forEachProduct([&](int64_t) -> Vals {
      return {tile.k > 1 ? reduceRow(share, at) : reduceColumns(share, at)};
    });
    Epilogue(kernel, {Axis::N, tile.n}, at).run(sums);
  };
  auto forEachRun = [&](const Panel &panel, function_ref<void(Val)> body) {
    share.forEachRun(Axis::N, panel.columns, {tile.n, tile.n > 1 ? tile.n : 0},
                     [&](Val n, int64_t) { body(n); });
  };
  auto goAlong = [&](const Panel &panel) {
    kernel.e.loop(0, panel.rows, 1, [&](Val m) {
      forEachRun(panel, [&](Val n) {
        emitRun(panel.origin.moved(m, n),
                min(kernel.size(Axis::N), share.layout.block.n));
      });
    });
  };
  auto goDown = [&](const Panel &panel) {
    forEachRun(panel, [&](Val n) {
      Coord top = panel.origin.moved(Axis::N, n);
      Turntable(kernel, {Axis::M, Axis::N, tile.n}, top, panel.rows,
                {Role::Input, Role::Output}, share.scratch)
          .forEach([&](Val m) {
            emitRun(top.moved(Axis::M, m), kernel.index(tile.n));
          });
    });
  };
  share.forEachPanel([&](const Panel &panel) {
    kernel.withinBounds(Axis::M,
                        [&] { tile.m > 1 ? goDown(panel) : goAlong(panel); });
  });
}
