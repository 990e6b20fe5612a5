//===- BlockedKernel.cpp - A product, in blocks that stay in cache --------===//
//
//   for each panel of the rhs                  block.n columns of one matrix
//     for each band of rows                    block.m, if K needs many passes
//       for each pass over K                   block.k
//         pack the rhs                         it stays in L2
//         for each strip of rows
//           pack the lhs
//           for each row of tiles              its lhs stays in L1
//             for each tile: multiply, in registers
//             in the last pass, run the epilogue
//
// No sum depends on where a share, a band or a strip begins.
//
//===----------------------------------------------------------------------===//

#include "passes/families/cpu/Pack.h"
#include "passes/families/cpu/Tile.h"
#include "passes/lower/cpu/Vectors.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

namespace {

/// One pass over a band.
struct Pass {
  Coord origin;
  Val depth;
  Val isFirst, isLast;
};

class PanelProduct {
public:
  PanelProduct(const Share &share, const Panel &panel)
      : share(share), panel(panel), prefetcher(share, panel),
        kernel(share.kernel), e(kernel.e), layout(share.layout),
        tile(kernel.schedule.tile), word(kernel.getSumType()),
        dot(layout.core == CpuCore::Dot),
        siblings(kernel.traits.countProducts() > 1),
        packedLhs(advance(share.scratch, layout.lhsOffset)),
        sums(advance(share.scratch, layout.sumsOffset)),
        partial(advance(share.scratch, layout.partialOffset)) {}

  void emit() {
    Val rows = panel.rows, depth = share.getDepth(panel.origin);
    auto emitBand = [&](Val m, Val height) {
      // A sum over nothing takes a pass too.
      Val extent = kernel.traits.cut ? select(depth > 0, depth, 1) : depth;
      share.forEachPiece(Axis::K, extent, layout.block.k, [&](Val k, Val part) {
        part = kernel.traits.cut ? min(part, depth) : part;
        emitPass({panel.origin.moved(Axis::M, m).moved(Axis::K, k), part,
                  equal(k, 0), equal(k + part, depth)},
                 height);
      });
    };
    if (siblings)
      return share.forEachPiece(
          Axis::M, rows, layout.block.m, [&](Val m, Val height) {
            Val first = partial;
            kernel.forEachProduct([&](int64_t product) {
              partial = advance(
                  first, product * layout.block.m * layout.sumPitch, word);
              return emitBand(m, height), Vals();
            });
            share.finish(panel.origin.moved(Axis::M, m), height, panel.columns,
                         partial = first, layout.sumPitch, layout.outputAxis,
                         getRunWidths());
          });
    if (share.getBound(Axis::K) <= layout.block.k)
      return emitBand(kernel.index(0), rows);
    // A single pass keeps no partial sums, and so packs once for all rows.
    Val band = select(depth < layout.block.k + 1, rows, layout.block.m);
    e.loop(0, rows, band, [&](Val m) { emitBand(m, min(rows - m, band)); });
  }

private:
  void emitPass(const Pass &pass, Val rows) {
    if (layout.packs[1])
      pack(share, 1, pass.origin, panel.columns, pass.depth,
           dot ? Axis::K : Axis::N,
           [&](Val n, Val k) { return placeRhs(pass, n, k); });
    if (!layout.packs[0] && layout.outputAxis == Axis::N)
      return emitStrip(pass, kernel.index(0), rows);
    share.forEachPiece(Axis::M, rows, layout.strip, [&](Val top, Val height) {
      emitStrip(pass, top, height);
    });
  }

  void emitStrip(const Pass &pass, Val top, Val height) {
    Coord origin = pass.origin.moved(Axis::M, top);
    if (layout.packs[0])
      pack(share, 0, origin, height, pass.depth, Axis::K,
           [&](Val m, Val k) { return placeRow(packedLhs, m, k); });

    bool byRows = layout.outputAxis == Axis::N;
    share.forEachPiece(Axis::M, height, tile.m, [&](Val m, Val rows) {
      Coord at = origin.moved(Axis::M, m);
      Slab lhs = layout.packs[0] ? getPackedRows(packedLhs, m)
                                 : getInPlace(0, at, rows, tile.m);
      Val from = advance(partial, (top + m) * layout.sumPitch, word);
      Val to = byRows ? sums : advance(sums, m * layout.sumPitch, word);
      emitTiles(pass, at, lhs, from,
                siblings ? from : select(pass.isLast, to, from));
      if (byRows)
        finish(pass, at, rows);
    });
    if (!byRows)
      finish(pass, origin, height);
  }

  /// Adds one row of tiles to the sums at `from`, and stores them at `to`.
  void emitTiles(const Pass &pass, const Coord &at, const Slab &lhs, Val from,
                 Val to) {
    SmallVector<Lookahead, 2> streams = prefetcher.startRow(at);
    auto emitTile = [&](Val n, int64_t width) {
      Slab rhs = getRhs(pass, n, width);
      Val source = advance(from, n, word), target = advance(to, n, word);
      if (dot)
        return accumulate(pass.isFirst,
                          multiplyDot(share, lhs, rhs, pass.depth), source,
                          target);
      auto ahead = prefetcher.startTile(at, n, width, streams);
      forEachChain(pass, [&](Val k, Val depth) {
        auto later = ahead;
        for (Lookahead &stream : later)
          stream.address = advance(stream.address, k * stream.rate);
        accumulate(pass.isFirst & equal(k, 0),
                   multiplyOuter(share, lhs.moved(k), rhs.moved(k),
                                 width / layout.lanes, depth, later),
                   select(equal(k, 0), source, target), target);
      });
    };
    if (dot || tile.n == layout.lanes)
      return share.forEachPiece(Axis::N, panel.columns, tile.n,
                                [&](Val n, Val) { emitTile(n, tile.n); });
    // What would not reach a tile's last vector goes a vector at a time.
    Val wide = (panel.columns + (layout.lanes - 1)) / tile.n * tile.n;
    e.loop(0, wide, tile.n, [&](Val n) { emitTile(n, tile.n); });
    e.loop(wide, panel.columns, layout.lanes,
           [&](Val n) { emitTile(n, layout.lanes); });
  }

  /// The error of a running sum grows with its length. So where the factors are
  /// as exact as it is, a pass is summed in short chains.
  void forEachChain(const Pass &pass,
                    function_ref<void(Val k, Val depth)> body) {
    constexpr int64_t kLongestChain = 256;
    if (layout.block.k <= kLongestChain || kernel.traits.cut ||
        llvm::any_of(kernel.traits.factors, [](const OperandTraits &factor) {
          return factor.half || factor.converted || factor.integer;
        }))
      return body(kernel.index(0), pass.depth);
    share.forEachPiece(Axis::K, pass.depth, kLongestChain, body);
  }

  void accumulate(Val isFirst, Vals products, Val from, Val to) {
    int64_t width = products[0].getWidth();
    int64_t perRow = std::ssize(products) / tile.m;
    auto at = [&](Val base, int64_t i) {
      return advance(base, i / perRow * layout.sumPitch + i % perRow * width,
                     word);
    };
    Vals totals = e.branch(
        isFirst, [&] { return products; },
        [&] {
          Vals added;
          for (auto [i, product] : llvm::enumerate(products))
            added.push_back(loadVector(at(from, i), word, width) + product);
          return added;
        });
    for (auto [i, total] : llvm::enumerate(totals))
      storeVector(at(to, i), total);
  }

  void finish(const Pass &pass, const Coord &origin, Val rows) {
    if (!siblings)
      e.when(pass.isLast, [&] {
        share.finish(origin, rows, panel.columns, sums, layout.sumPitch,
                     layout.outputAxis, getRunWidths());
      });
  }

  /// Runs of several vectors hide the latency of a long epilogue. An operand
  /// that is moved element by element would make them too much code.
  RunWidths getRunWidths() const {
    const InstructionSet &isa = *kernel.target.isa;
    int64_t lanes = isa.vectorBytes / kernel.traits.getSumBytes();
    for (const OperandTraits &output : kernel.traits.outputs)
      if (output.fold)
        return {getCpuFoldSpan(kernel.schedule)};
    if (layout.outputAxis == Axis::M)
      return {lanes};
    if (layout.block.n < lanes)
      return {int64_t(llvm::PowerOf2Ceil(layout.block.n))};
    bool contiguous =
        llvm::all_of(llvm::concat<Operand>(kernel.inputs, kernel.outputs),
                     [](const Operand &x) {
                       return x.isUnit(Axis::N) || !x.follows(Axis::N);
                     });
    if (!contiguous || dot)
      return {lanes};
    return {lanes, std::max(std::gcd(tile.n, 4 * lanes), lanes)};
  }

  Val placeRow(Val base, Val row, Val k) const {
    return advance(base, row * layout.packedPitch + k, word);
  }

  /// For an outer product, the words of each column of tiles are contiguous.
  Val placeRhs(const Pass &pass, Val n, Val k) const {
    if (dot)
      return placeRow(share.scratch, n, k);
    Val words = ceilDiv(pass.depth, layout.pair * layout.lanes) * layout.lanes;
    Val within = n % tile.n;
    return advance(share.scratch, (n - within) * words + within + k * tile.n,
                   word);
  }

  Slab getPackedRows(Val base, Val row) const {
    return {placeRow(base, row, kernel.index(0)), word,
            kernel.index(layout.packedPitch), kernel.index(1)};
  }

  /// `extent` is what is left of the free axis, of which a tile takes `width`.
  Slab getInPlace(unsigned factor, const Coord &at, Val extent,
                  int64_t width) const {
    const Operand &operand = kernel.factors[factor];
    Axis free = getFreeAxis(factor);
    int64_t bound = share.getBound(free);
    bool whole = width == 1 || (bound != INT64_MAX && bound % width == 0);
    return {operand.getAddress(at),
            operand.getStoredType(),
            along(operand.strides, free),
            along(operand.strides, Axis::K),
            whole ? Val() : extent,
            kernel.traits.factors[factor].converted ? std::optional(at)
                                                    : std::nullopt};
  }

  Slab getRhs(const Pass &pass, Val n, int64_t width) const {
    if (!layout.packs[1])
      return getInPlace(1, pass.origin.moved(Axis::N, n), panel.columns - n,
                        width);
    if (dot)
      return getPackedRows(share.scratch, n);
    return {placeRhs(pass, n, kernel.index(0)), word, kernel.index(1),
            kernel.index(tile.n)};
  }

  const Share &share;
  const Panel &panel;
  Prefetcher prefetcher;
  Kernel &kernel;
  Emitter &e;
  const CpuLayout &layout;
  const MNK &tile;
  Type word;
  bool dot;
  /// With these, a band's products stay partial sums until all are there.
  bool siblings;
  /// The packed rhs is at the start of the scratch memory.
  Val packedLhs, sums, partial;
};

} // namespace

void cpu::emitBlockedKernel(const Share &share) {
  share.forEachPanel(
      [&](const Panel &panel) { PanelProduct(share, panel).emit(); });
}
