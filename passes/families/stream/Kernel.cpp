//===- Kernel.cpp - Kernels that are bound by memory ----------------------===//
//
// For work with little reuse: dot products, thin and tiny matrices, pointwise
// ops, copies and the sum over a split's parts. Operands go straight from
// global memory to registers.
//
// The output is cut into *cells* of tile.m x tile.n, numbered along N, then M,
// then the batch, and each thread takes `stages` of them; see also
// StreamLayout::patches. The workers.k *lanes*
// of a cell take turns along K, and add up their sums in a fixed order.
//
//===----------------------------------------------------------------------===//

#include "passes/families/stream/PackedProduct.h"
#include "passes/lower/Epilogue.h"
#include "passes/lower/Factors.h"
#include "passes/lower/Summation.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {

class StreamKernel {
public:
  StreamKernel(Kernel &kernel, Val firstBlock)
      : kernel(kernel), e(kernel.e), tile(kernel.schedule.tile),
        workers(kernel.schedule.workers),
        layout(kernel.traits, kernel.schedule),
        gpu(kernel, {layout.threads, 1, 1, layout.sharedBytes > 0},
            kernel.op.getIndexType()),
        block(gpu.cluster - firstBlock), crew(kernel, gpu, layout) {}

  void emit() {
    int64_t stages = kernel.schedule.stages;
    Val own = crew.cell;
    Vals writes;
    for (int64_t stage = 0; stage < stages; ++stage)
      writes.push_back(
          (layout.patches ? addCellOfPatch(own, stage) : addCell(own, stage)) &
          equal(crew.lane, 0));
    start();
    SmallVector<Epilogue, 1> epilogues;
    for (const Coord &origin : cells)
      epilogues.emplace_back(kernel, RunLayout{Axis::N, tile.n, tile.m},
                             origin);

    reduceRows();
    Vals sums =
        packed ? packed->multiply(totals)
               : kernel.forEachProduct([&](int64_t) { return accumulate(); });
    if (!sums.empty())
      sums = crew.collect(kernel.op.getCombiner(), sums, gpu.shared);
    for (int64_t stage = 0; stage < stages; ++stage)
      e.when(writes[stage], [&] {
        Vals runs;
        for (size_t first = stage * layout.rows * tile.n; first < sums.size();
             first += layout.accumulators)
          for (int64_t row = 0; row < tile.m; ++row)
            runs.push_back(concat(ArrayRef(sums).slice(
                first + row % layout.rows * tile.n, tile.n)));
        epilogues[stage].run(runs);
      });
  }

private:
  /// Both return whether the cell is the thread's to store.
  Val addCell(Val own, int64_t stage) {
    Val rows = ceilDiv(kernel.size(Axis::M), tile.m);
    Val columns = ceilDiv(kernel.size(Axis::N), tile.n);
    Val count = kernel.countBatches() * rows * columns;
    Val wanted =
        (block * kernel.schedule.stages + stage) * (workers.m * workers.n) +
        own;
    // A thread past the end repeats the last cell.
    Val number = min(wanted, count - 1), row = number / columns;
    cells.push_back(kernel.locate(
        row / rows, (kernel.traits.batchRank ? row % rows : row) * tile.m,
        number % columns * tile.n));
    return wanted < count;
  }

  Val addCellOfPatch(Val own, int64_t stage) {
    int64_t width = workers.n * kernel.schedule.stages;
    Val rows = ceilDiv(kernel.size(Axis::M), tile.m * workers.m);
    Val columns = ceilDiv(kernel.size(Axis::N), tile.n * width);
    Val row = block / columns;
    Val n = (block % columns * width + stage * workers.n + own % workers.n) *
            tile.n;
    cells.push_back(kernel.locate(
        row / rows, (row % rows * workers.m + own / workers.n) * tile.m, n));
    return n < kernel.size(Axis::N);
  }

  /// The elements of a factor that a thread uses in one step.
  struct Block {
    int64_t rows, columns, depth;
    Vals elements;

    Val &at(int64_t m, int64_t n, int64_t k) {
      return elements[(m % rows * columns + n % columns) * depth + k];
    }
  };

  /// Waits for the kernel before, with as much on its way as may be.
  void start() {
    if (kernel.schedule.pack == Repack::Rhs)
      packed.emplace(kernel, gpu, layout, crew, cells[0]);
    bool isAhead = packed && kernel.traits.settled == 1;
    isAhead ? packed->requestRhs() : prefetchWeights();
    gpu.awaitPredecessor();
    if (packed && !isAhead)
      packed->requestRhs();
    if (packed)
      packed->loadLhs();
  }

  /// Weights can be on their way while the kernel before this one runs. That
  /// loses much where several blocks would ask for the same lines.
  void prefetchWeights() {
    if (kernel.factors.size() != 2)
      return;
    const Operand &weights = kernel.factors[1];
    if (!weights.isUnit(Axis::K) || !weights.follows(Axis::N) ||
        workers.k < kWarpSize ||
        llvm::is_contained(weights.access.getStrides().drop_back(3), 0))
      return;
    auto prefetchFirstStep = [&](int64_t) -> Vals {
      for (const Coord &origin : cells)
        for (int64_t n = 0; n < tile.n; ++n)
          for (int64_t k = 0; k < crew.depth; k += crew.run) {
            Coord at = crew.locate(origin.moved(Axis::N, n), k);
            for (Axis axis : {Axis::N, Axis::K})
              along(at, axis) = min(along(at, axis), kernel.size(axis) - 1);
            gpu.prefetch(weights.getAddress(at));
          }
      return {};
    };
    e.when(kernel.size(Axis::M) < tile.m + 1,
           [&] { kernel.forEachProduct(prefetchFirstStep); });
  }

  /// Gives all lanes of a cell the prologue's reductions of each of its rows.
  void reduceRows() {
    totals.resize(cells.size() * layout.rows);
    if (!kernel.traits.factorReductions)
      return;
    Val shared = layout.laneGroups > 1
                     ? advance(gpu.shared, layout.totalsOffset)
                     : Val();
    for (AcrossOp across : kernel.op.getPrologue().getOps<AcrossOp>()) {
      Combiner combiner = across.getCombiner();
      Val identity =
          splat(e.constant(getIdentity(combiner, e.getF32Type())), crew.run);
      auto addStep = [&](Val first, Vals partial) {
        for (auto [row, total] : llvm::enumerate(partial))
          for (int64_t k = 0; k < crew.depth; k += crew.run) {
            Coord at = crew.locate(cells[row / layout.rows]
                                       .moved(Axis::M, row % layout.rows)
                                       .moved(Axis::K, first),
                                   k);
            Val terms = packed ? packed->getLhs(int64_t(row), k, totals[row])
                               : FactorReader(kernel, 0, Axis::K, crew.run)
                                     .given(totals[row])
                                     .read(at, /*insideK=*/false);
            total = combine(combiner, total,
                            select(along(at, Axis::K) < kernel.size(Axis::K),
                                   terms, identity));
          }
        return partial;
      };
      Vals found(totals.size(), identity);
      found =
          packed
              ? addStep(kernel.index(0), found)
              : reduceInBlocks({kernel.index(0), kernel.size(Axis::K), tile.k,
                                kTermsPerBlock},
                               SmallVector<Combiner>(totals.size(), combiner),
                               found, addStep);
      for (Val &total : found)
        total = combineElements(combiner, total);
      found = crew.spread(combiner, found, shared);
      for (auto [known, total] : llvm::zip(totals, found))
        known.push_back(total);
      if (shared)
        shared = advance(shared, layout.threads / layout.lanesPerWarp *
                                     found.size() * 4);
    }
  }

  Block loadBlock(unsigned index, size_t cell, const Coord &origin,
                  bool whole) {
    const Operand &factor = kernel.factors[index];
    Block loaded{factor.follows(Axis::M) ? tile.m : 1,
                 factor.follows(Axis::N) ? tile.n : 1,
                 crew.depth,
                 {}};
    loaded.elements.resize(loaded.rows * loaded.columns * crew.depth);
    Axis axis = factor.isUnit(Axis::N)   ? Axis::N
                : factor.isUnit(Axis::M) ? Axis::M
                                         : Axis::K;
    MNK run{axis == Axis::M ? loaded.rows : 1,
            axis == Axis::N ? loaded.columns : 1,
            axis == Axis::K ? crew.run : 1};
    for (int64_t k = 0; k < crew.depth; k += run.k)
      for (int64_t m = 0; m < loaded.rows; m += run.m)
        for (int64_t n = 0; n < loaded.columns; n += run.n) {
          Coord at = crew.locate(origin.moved(m, n), k);
          Val values = FactorReader(kernel, index, axis, run.volume())
                           .given(totals[cell * layout.rows + m])
                           .read(at, /*insideK=*/whole)
                           .to(kernel.getSumType());
          // Both factors are zeroed past the end of K: 0 times infinity is NaN.
          if (!whole)
            values = select(along(at, Axis::K) < kernel.size(Axis::K), values,
                            splat(kernel.getIdentity(), run.volume()));
          for (int64_t i = 0; i < run.volume(); ++i)
            loaded.at(m + i % run.m, n + i % run.n, k + i % run.k) = values[i];
        }
    return loaded;
  }

  /// One step for each cell, `k` past the cell's start. If it is `whole`, it
  /// lies inside K.
  Vals step(Val k, Vals sums, bool whole) {
    SmallVector<Block> blocks;
    for (auto [cell, origin] : llvm::enumerate(cells))
      for (unsigned factor = 0; factor < kernel.factors.size(); ++factor)
        blocks.push_back(
            loadBlock(factor, cell, origin.moved(Axis::K, k), whole));
    size_t factors = kernel.factors.size();
    for (int64_t i = 0; i < crew.depth; ++i)
      for (auto [index, sum] : llvm::enumerate(sums)) {
        int64_t n = int64_t(index) % tile.n,
                m = int64_t(index) / tile.n % layout.rows;
        Block *own = &blocks[index / (layout.rows * tile.n) * factors];
        sum = factors == 2 ? fma(own[0].at(m, n, i), own[1].at(m, n, i), sum)
                           : kernel.combine(sum, own[0].at(m, n, i));
      }
    return sums;
  }

  Vals accumulate() {
    Vals sums(layout.accumulators, kernel.getIdentity());
    if (along(kernel.op.getSizes(), Axis::K) == tile.k &&
        !kernel.op.getPartial())
      return step(kernel.index(0), sums, /*whole=*/true);

    // Whole steps need no masks. The cells' parts of K may differ, so the last
    // of them decides.
    Val length = kernel.getDepth();
    Val inside =
        min(length, kernel.size(Axis::K) - along(cells.back(), Axis::K));
    Val whole = inside / tile.k * tile.k;
    Val end = min(length, kernel.size(Axis::K) - along(cells.front(), Axis::K));
    auto addWhole = [&](Val k, Vals partial) {
      return step(k, std::move(partial), true);
    };
    auto addMasked = [&](Val k, Vals partial) {
      return step(k, std::move(partial), false);
    };
    if (!sumsInBlocks())
      return e.loop(whole, end, tile.k,
                    e.loop(0, whole, tile.k, sums, addWhole), addMasked);

    Vals totals = reduceInBlocks(
        {kernel.index(0), whole, tile.k,
         std::max<int64_t>(kTermsPerBlock / crew.depth, 1)},
        SmallVector<Combiner>(sums.size(), Combiner::Add), sums, addWhole);
    for (auto [total, rest] :
         llvm::zip(totals, e.loop(whole, end, tile.k, sums, addMasked)))
      total = total + rest;
    return totals;
  }

  /// That takes a second register for each sum. Products of 16-bit factors have
  /// bits to spare without it, and larger tiles no registers.
  bool sumsInBlocks() const {
    if (kernel.op.getCombiner() != Combiner::Add)
      return false;
    return kernel.factors.size() == 1
               ? layout.accumulators <= 8
               : layout.accumulators <= 4 && !isHalf(kernel.getFactorType());
  }

  Kernel &kernel;
  Emitter &e;
  const MNK &tile, &workers;
  StreamLayout layout;
  Gpu gpu;
  Val block;
  CellCrew crew;
  SmallVector<Coord, 1> cells;
  /// For each row of each cell, the reductions of the prologue.
  SmallVector<Vals> totals;
  std::optional<PackedProduct> packed;
};

} // namespace

void bmm::emitStreamKernel(Kernel &kernel, Val firstBlock) {
  StreamKernel(kernel, firstBlock).emit();
}
