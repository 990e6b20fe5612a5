//===- Prefetch.cpp - Asking for what later tiles will read ---------------===//

#include "passes/families/cpu/Prefetch.h"

#include "passes/lower/cpu/Vectors.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

constexpr int64_t kLineBytes = CpuLayout::kLineBytes;

/// The axis from one line of a factor to the next.
static Axis getLineAxis(const Kernel &kernel, unsigned factor) {
  return kernel.traits.isKMajor(factor) ? getFreeAxis(factor) : Axis::K;
}

Prefetcher::Prefetcher(const Share &share, const Panel &panel)
    : share(share), panel(panel), depth(share.getDepth(panel.origin)) {
  if (share.kernel.traits.cut)
    depth = select(depth > 0, depth, 1);
  // Dots and tiny matrices read memory in order.
  Kernel &kernel = share.kernel;
  if (share.layout.core != CpuCore::Outer || isTinyBatch(kernel.op) ||
      streamsRhs())
    return;
  int64_t height = kernel.schedule.tile.m;
  Val rows = ceilDiv(panel.rows, height);
  if (kernel.factors[0].isUnit(Axis::K))
    addQuota(0, kernel.index(height), depth);
  else if (kernel.factors[0].isUnit(Axis::M))
    addQuota(0, ceilDiv(depth, rows), panel.rows);
  if (kernel.factors[1].isUnit(Axis::K))
    addQuota(1, ceilDiv(panel.columns, rows), depth);
  else if (kernel.factors[1].isUnit(Axis::N))
    addQuota(1, ceilDiv(depth, rows), panel.columns);
}

bool Prefetcher::streamsRhs() const {
  const CpuLayout &layout = share.layout;
  return layout.core == CpuCore::Outer && !layout.packs[1] &&
         layout.block.k <= CpuLayout::kShortPass;
}

void Prefetcher::addQuota(unsigned factor, Val lines, Val length) {
  Kernel &kernel = share.kernel;
  int64_t size = kernel.traits.factors[factor].bytes;
  Val bytes = length * size;
  Val pitch =
      along(kernel.factors[factor].strides, getLineAxis(kernel, factor)) * size;
  Val fits = (factor ? panel.columns : panel.rows) * depth * size <
             kernel.target.l2Bytes / 8;
  Val isDense = (pitch > 0) & (pitch < bytes + kLineBytes);
  Val steps = ceilDiv(panel.columns, kernel.schedule.tile.n) *
              ceilDiv(depth, share.layout.pair);
  quotas.push_back(
      {factor, lines, bytes, pitch, fits, isDense,
       min(ceilDiv(lines * pitch, steps), kLineBytes / share.layout.unroll)});
}

SmallVector<Lookahead, 2> Prefetcher::startRow(const Coord &at) const {
  // Along a longer line, the hardware takes over.
  constexpr int64_t kMaxBytes = 1024;
  Kernel &kernel = share.kernel;
  int64_t height = kernel.schedule.tile.m;
  Val row = (along(at, Axis::M) - along(panel.origin, Axis::M)) / height;
  SmallVector<Lookahead, 2> streams;
  for (const Quota &quota : quotas) {
    const Operand &factor = kernel.factors[quota.factor];
    Axis axis = getLineAxis(kernel, quota.factor);
    Val address = factor.getAddress(panel.next.moved(axis, row * quota.lines));
    Val wanted = quota.fits;
    if (axis == Axis::M) {
      int64_t lead = share.layout.packs[0] ? share.layout.strip : 2 * height;
      address =
          select(wanted, address, factor.getAddress(at.moved(axis, lead)));
      wanted = wanted.like(1);
    }
    kernel.e.loop(0, select(wanted & (quota.isDense ^ 1), quota.lines, 0), 1,
                  [&](Val line) {
                    Val start = advance(address, line * quota.pitch);
                    kernel.e.loop(
                        0, min(quota.bytes, kMaxBytes), kLineBytes,
                        [&](Val byte) { prefetch(advance(start, byte)); });
                  });
    // A stream that is not wanted stays on a line that is in cache.
    Val paced = wanted & quota.isDense;
    streams.push_back({select(paced, address, share.scratch),
                       select(paced, quota.rate, 0), share.layout.unroll});
  }
  return streams;
}

SmallVector<Lookahead, 2> Prefetcher::startTile(const Coord &at, Val n,
                                                int64_t width,
                                                ArrayRef<Lookahead> row) const {
  Kernel &kernel = share.kernel;
  const MNK &tile = kernel.schedule.tile;
  if (streamsRhs()) {
    const Operand &rhs = kernel.factors[1];
    int64_t size = kernel.traits.factors[1].bytes;
    Val next = rhs.getAddress(
        at.moved(Axis::N, n).moved(Axis::K, share.layout.block.k));
    SmallVector<Lookahead, 2> streams;
    for (int64_t byte = 0; byte < width * size; byte += kLineBytes)
      streams.push_back(
          {advance(next, byte), along(rhs.strides, Axis::K) * size});
    return streams;
  }

  for (const Operand &operand :
       llvm::concat<Operand>(kernel.inputs, kernel.outputs)) {
    if (quotas.empty() || !operand.base || !operand.isUnit(Axis::N) ||
        !operand.follows(Axis::M))
      continue;
    int64_t step = kLineBytes / getByteWidth(operand.getStoredType());
    for (int64_t m = 0; m < tile.m; ++m)
      for (int64_t column = 0; column < width; column += step)
        prefetch(operand.getAddress(at.moved(m, n + column)));
  }
  Val before = n / tile.n * ceilDiv(depth, share.layout.pair);
  return llvm::map_to_vector<2>(row, [&](const Lookahead &stream) {
    return Lookahead{advance(stream.address, before * stream.rate), stream.rate,
                     stream.period};
  });
}
