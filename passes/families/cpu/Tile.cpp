//===- Tile.cpp - The innermost loops: a tile of sums in registers --------===//

#include "passes/families/cpu/Tile.h"

#include "passes/lower/Factors.h"
#include "passes/lower/cpu/Vectors.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

/// Where each of `count` rows starts. Rows past the end repeat the last one.
static Vals getRows(const Slab &slab, int64_t count) {
  Vals rows = {slab.base};
  for (int64_t i = 1; i < count; ++i) {
    Val row = slab.extent ? min(slab.extent - 1, i) : slab.freeStride.like(i);
    rows.push_back(advance(slab.base, row * slab.freeStride, slab.element));
  }
  return rows;
}

/// A run of a factor that is converted, in the sums' type. If it is `whole`, it
/// lies inside `axis`.
static Val convert(Kernel &kernel, unsigned factor, const Coord &at, Axis axis,
                   int64_t width, bool whole) {
  Val run;
  auto read = [&] {
    run = FactorReader(kernel, factor, axis, width)
              .read(at, /*insideK=*/whole || axis != Axis::K, /*wide=*/true);
  };
  whole ? kernel.withinBounds(axis, read) : read();
  return run.to(kernel.getSumType());
}

static Val multiplyAdd(const Share &share, Val a, Val b, Val sum) {
  if (share.layout.pair == 1)
    return fma(a, b, sum);
  Emitter &e = share.kernel.e;
  return e.callIntrinsic(
      share.kernel.target.isa->pairDot, sum.getType(),
      {sum, reinterpret(a, e.getBF16Type()), reinterpret(b, e.getBF16Type())});
}

Vals cpu::multiplyOuter(const Share &share, const Slab &lhs, const Slab &rhs,
                        int64_t vectors, Val depth,
                        ArrayRef<Lookahead> streams) {
  Kernel &kernel = share.kernel;
  Type type = kernel.getSumType();
  int64_t lanes = share.layout.lanes;
  Vals rows = getRows(lhs, kernel.schedule.tile.m);
  Vals sums(rows.size() * vectors, kernel.e.zero(VectorType::get(lanes, type)));
  // A pair that is read in place has no odd half at the end of K.
  bool inPairs = share.layout.pair == 2 && lhs.element != type;
  auto readLhs = [&](Val address, bool odd) {
    if (!inPairs)
      return loadScalar(address, lhs.element).to(type);
    if (!odd)
      return loadVector(address, type, 1)[0];
    Val half = loadScalar(address, kernel.e.getI16Type());
    return (half.to(kernel.e.getI32Type()) & 0xffff).bitcast(type);
  };

  auto step = [&](Val k, Vals next, Val extent, bool odd) {
    Vals columns;
    Val converted = rhs.origin
                        ? convert(kernel, 1, rhs.origin->moved(Axis::K, k),
                                  Axis::N, vectors * lanes, !extent)
                        : Val();
    for (int64_t n = 0; n < vectors * lanes; n += lanes) {
      if (converted) {
        columns.push_back(slice(converted, n, lanes));
        continue;
      }
      Val address = advance(rhs.base, k * rhs.kStride + n, rhs.element);
      columns.push_back(
          (extent && n + lanes == vectors * lanes
               ? loadFirst(address, rhs.element, lanes, extent - n)
               : loadVector(address, rhs.element, lanes))
              .to(type));
    }
    Val *sum = next.begin();
    for (Val row : rows) {
      Val address =
          advance(row, k * lhs.kStride * (inPairs ? 2 : 1), lhs.element);
      Val element = splat(readLhs(address, odd), lanes);
      for (Val column : columns) {
        *sum = multiplyAdd(share, element, column, *sum);
        ++sum;
      }
    }
    return next;
  };
  auto lookAhead = [&](Val k, int64_t turn) {
    for (auto [address, rate, period] : streams)
      if (turn % period == 0)
        prefetch(advance(address, k * rate));
    // The hardware follows no rows that lie far apart, and is late with others.
    constexpr int64_t kStepsAhead = 8;
    if (share.layout.block.k <= CpuLayout::kDeepPass || rhs.origin)
      return;
    Val later = advance(rhs.base, (k + kStepsAhead) * rhs.kStride, rhs.element);
    for (int64_t byte = 0; byte < vectors * lanes * getByteWidth(rhs.element);
         byte += CpuLayout::kLineBytes)
      prefetch(advance(later, byte), Cache::L1);
  };

  Val words = inPairs ? depth / 2 : ceilDiv(depth, share.layout.pair);
  Val unrolled = kernel.index(0);
  // A tile that needs a mask, and the last steps of any, have their own loop.
  if (int64_t unroll = share.layout.unroll;
      unroll > 1 || rhs.origin || rhs.extent) {
    unrolled = words / unroll * unroll;
    if (rhs.extent)
      unrolled = select(rhs.extent > vectors * lanes - 1, unrolled, 0);
    sums = kernel.e.loop(0, unrolled, unroll, sums, [&](Val k, Vals next) {
      for (int64_t turn = 0; turn < unroll; ++turn) {
        separateLoads(kernel.e);
        lookAhead(k + turn, turn);
        next = step(k + turn, next, /*extent=*/{}, /*odd=*/false);
      }
      return next;
    });
  }
  sums = kernel.e.loop(unrolled, words, 1, sums, [&](Val k, const Vals &next) {
    lookAhead(k, 0);
    return step(k, next, rhs.extent, /*odd=*/false);
  });
  if (!inPairs)
    return sums;
  return kernel.e.branch(
      words * 2 < depth,
      [&] { return step(words, sums, rhs.extent, /*odd=*/true); },
      [&] { return sums; });
}

Vals cpu::multiplyDot(const Share &share, const Slab &lhs, const Slab &rhs,
                      Val depth) {
  Kernel &kernel = share.kernel;
  const MNK &tile = kernel.schedule.tile;
  Type type = kernel.getSumType();
  int64_t lanes = share.layout.lanes, cells = tile.m * tile.n;
  Vals lhsRows = getRows(lhs, tile.m), rhsRows = getRows(rhs, tile.n);

  // Adds `vectors` along K, or the first `count` elements of one, to each cell.
  auto step = [&](Val k, int64_t vectors, Val count, Vals sums) {
    std::array<Vals, 2> converted = {Vals(tile.m), Vals(tile.n)};
    for (int64_t vector = 0; vector < vectors; ++vector) {
      separateLoads(kernel.e);
      auto read = [&](unsigned factor, int64_t row) {
        const Slab &slab = factor ? rhs : lhs;
        if (Val &run = converted[factor][row]; slab.origin) {
          if (!run)
            run = convert(
                kernel, factor,
                slab.origin->moved(getFreeAxis(factor), row).moved(Axis::K, k),
                Axis::K, vectors * lanes, !count);
          return count ? select(getMask(count, lanes), run, 0)
                       : slice(run, vector * lanes, lanes);
        }
        Val address = advance((factor ? rhsRows : lhsRows)[row],
                              k + vector * lanes, slab.element);
        return (count ? loadFirst(address, slab.element, lanes, count)
                      : loadVector(address, slab.element, lanes))
            .to(type);
      };
      // The factor with fewer rows stays in registers.
      Vals a(tile.m), b(tile.n);
      for (int64_t i = 0; i < cells; ++i) {
        int64_t m = tile.m < tile.n ? i % tile.m : i / tile.n;
        int64_t n = tile.m < tile.n ? i / tile.m : i % tile.n;
        a[m] = a[m] ? a[m] : read(0, m);
        b[n] = b[n] ? b[n] : read(1, n);
        Val &sum = sums[vector * cells + m * tile.n + n];
        sum = fma(a[m], b[n], sum);
      }
    }
    return sums;
  };

  Val whole = depth / tile.k * tile.k;
  Vals sums(share.layout.accumulators,
            kernel.e.zero(VectorType::get(lanes, type)));
  sums = kernel.e.loop(0, whole, tile.k, sums, [&](Val k, const Vals &next) {
    return step(k, tile.k / lanes, {}, next);
  });
  for (int64_t i = std::ssize(sums) - 1; i >= cells; --i)
    sums[i - cells] = sums[i - cells] + sums.pop_back_val();
  sums = kernel.e.loop(whole, depth, lanes, sums, [&](Val k, const Vals &next) {
    return step(k, 1, depth - k, next);
  });

  Vals rows;
  for (int64_t m = 0; m < tile.m; ++m)
    rows.push_back(sumLanes(Vals(ArrayRef(sums).slice(m * tile.n, tile.n))));
  return rows;
}
