//===- Pipeline.cpp - A ring of stages that all threads fill --------------===//

#include "passes/lower/gpu/Pipeline.h"

#include "passes/lower/gpu/Relay.h"

using namespace mlir;
using namespace mlir::bmm;

Val SharedTile::at(Term free, Term k) const {
  Val zero = base.emitter().i32(0);
  Val row = (layout.kMajor ? free : k).beside(zero);
  Val column = (layout.kMajor ? k : free).beside(zero);
  return advance(base, row * layout.pitchBytes + column * layout.elementBytes);
}

namespace {

/// Moves one factor's tiles to shared memory: by cp.async where that can be,
/// and else through registers, which lets it widen and transpose. Rows past the
/// end of M or N repeat the last one; what lies past the end of K is zero.
class TileLoader {
public:
  TileLoader(Gpu &gpu, const TiledLayout &layout, unsigned index,
             const Coord &origin)
      : gpu(gpu), e(gpu.e), origin(origin), free(getFreeAxis(index)),
        threads(layout.threads), factor(gpu.kernel.factors[index]),
        tile(layout.tiles[index]), depth(gpu.kernel.schedule.tile.k),
        element(gpu.kernel.schedule.family == Family::Mma
                    ? factor.access.getElement()
                    : gpu.kernel.getSumType()),
        alongK(gpu.kernel.traits.isKMajor(index)),
        remaining(gpu.kernel.size(Axis::K) - along(origin, Axis::K)) {
    Kernel &kernel = gpu.kernel;
    int64_t elements = tile.rows * tile.columns;
    width = std::clamp<int64_t>(
        elements / layout.threads, 1,
        std::min(factor.access.getVector(), 16 / tile.elementBytes));
    // cp.async moves 4 to 16 bytes as they are, so it transposes element-wise.
    async = kernel.target.hasMma() && element == factor.access.getElement() &&
            width * tile.elementBytes >= 4;
    if (async && alongK != tile.kMajor)
      width = 1;

    // Adjacent threads take adjacent vectors of a row in memory.

    int64_t perRow = (alongK ? depth : elements / depth) / width;
    Val thread = gpu.thread % (elements / width);
    for (int64_t first = 0; first < elements / width; first += layout.threads) {
      Val row = thread / perRow + first / perRow;
      Val column = (thread % perRow + first % perRow) * width;
      Piece piece{alongK ? row : column, alongK ? column : row, {}};
      Coord from = origin.moved(free, piece.free).moved(Axis::K, piece.k);
      along(from, free) =
          min(along(from, free), kernel.size(free) - (alongK ? 1 : width));
      piece.offset = factor.getOffset(from);
      pieces.push_back(piece);
    }
  }

  /// Starts to move the tile of `step`. What it returns goes to `deliver`.
  Vals fetch(Val step, Val wanted, SharedTile to) {
    Val k = step.to(remaining.getType()) * depth;
    Val left = select(wanted, remaining - k, 0);
    Type stored = factor.getStoredType(), type = VectorType::get(width, stored);
    Val shift = k * along(factor.strides, Axis::K);
    Vals fetched;
    for (const Piece &piece : pieces) {
      Val inside = piece.k < left;
      Val from = advance(factor.base, piece.offset + shift, stored);
      if (!async) {
        fetched.append(e.branch(
            inside, [&] { return Vals{load(from, type)}; },
            [&] { return Vals{e.zero(type)}; }));
        continue;
      }
      int64_t bytes = width * tile.elementBytes;
      NVVM::CpAsyncOp::create(e, to.at(piece.free, piece.k), from, bytes,
                              bytes == 16 ? NVVM::LoadCacheModifierKind::CG
                                          : NVVM::LoadCacheModifierKind::CA,
                              select(inside, e.i32(bytes), 0));
    }
    return fetched;
  }

  void deliver(ArrayRef<Val> fetched, SharedTile to) {
    for (auto [piece, raw] : llvm::zip(pieces, fetched)) {
      Val vector = raw.to(element);
      if (alongK == tile.kMajor)
        store(to.at(piece.free, piece.k), vector);
      else
        for (int64_t i = 0; i < width; ++i)
          store(to.moved(piece.free, piece.k).at(0, i), vector[i]);
    }
  }

  /// A load through registers is in flight for one step alone, so its lines are
  /// called into L2 this many steps before.
  static constexpr int64_t kAhead = 6;
  void prefetch(Val firstStep, int64_t steps) {
    if (async || !(factor.isUnit(Axis::K) || factor.isUnit(free)))
      return;
    Kernel &kernel = gpu.kernel;
    int64_t extent = tile.rows * tile.columns / depth,
            line = 128 / getByteWidth(factor.access.getElement());
    int64_t rows = alongK ? extent : depth * steps;
    int64_t lines =
        llvm::divideCeilSigned(alongK ? depth * steps : extent, line);
    e.loop(gpu.thread, e.i32(rows * lines), threads, [&](Val index) {
      Val row = index / lines, column = index % lines * line;
      Coord at =
          origin.moved(free, alongK ? row : column)
              .moved(Axis::K, firstStep * depth + (alongK ? column : row));
      e.when((along(at, free) < kernel.size(free)) &
                 (along(at, Axis::K) < kernel.size(Axis::K)),
             [&] { gpu.prefetch(factor.getAddress(at)); });
    });
  }

  bool isAsync() const { return async; }

private:
  struct Piece {
    Val free, k, offset;
  };

  Gpu &gpu;
  Emitter &e;
  Coord origin;
  Axis free;
  int64_t threads;
  const Operand &factor;
  const TiledLayout::Tile &tile;
  int64_t depth, width;
  Type element;
  bool alongK, async;
  Val remaining;
  SmallVector<Piece> pieces;
};

} // namespace

/// The main loop of one job.
static Vals runPipeline(Gpu &gpu, const TiledLayout &layout, const Job &job,
                        StageMultiplier multiply) {
  Emitter &e = gpu.e;
  Val steps = job.steps;
  int64_t stages = gpu.kernel.schedule.stages;
  TileLoader loaders[] = {{gpu, layout, 0, job.origin},
                          {gpu, layout, 1, job.origin}};
  bool async = loaders[0].isAsync() || loaders[1].isAsync();
  auto getTile = [&](Val stage, unsigned factor) {
    return SharedTile{
        layout.tiles[factor],
        advance(gpu.shared, stage * layout.stageBytes +
                                (factor ? layout.tiles[0].getBytes() : 0))};
  };
  // Loads the tiles of `step` into `stage`, with `meanwhile` in their shadow.
  auto fill = [&](Val step, Val stage, function_ref<void()> meanwhile) {
    Vals fetched[2];
    for (unsigned factor : {0, 1})
      fetched[factor] =
          loaders[factor].fetch(step, step < steps, getTile(stage, factor));
    if (async)
      NVVM::CpAsyncCommitGroupOp::create(e);
    meanwhile();
    for (unsigned factor : {0, 1})
      loaders[factor].deliver(fetched[factor], getTile(stage, factor));
  };
  auto await = [&](int64_t pending) {
    if (async)
      NVVM::CpAsyncWaitGroupOp::create(e, pending);
    gpu.syncBlock();
  };

  if (!gpu.kernel.schedule.streamK)
    gpu.awaitPredecessor();
  for (TileLoader &loader : loaders)
    loader.prefetch(e.i32(0), TileLoader::kAhead);
  e.loop(0, e.i32(stages - 1), 1, [&](Val step) { fill(step, step, [] {}); });
  Vals initial = Relay(gpu, layout).begin(job);
  initial.append({e.i32(stages - 1), e.i32(0)});
  Vals done = e.loop(0, steps, 1, initial, [&](Val step, Vals sums) {
    Val stage = sums.pop_back_val(), vacated = sums.pop_back_val();
    await(stages - 2);
    for (TileLoader &loader : loaders)
      loader.prefetch(step + TileLoader::kAhead, 1);
    fill(step + (stages - 1), vacated,
         [&] { sums = multiply(getTile(stage, 0), getTile(stage, 1), sums); });
    sums.append({stage, select(stage < stages - 1, stage + 1, 0)});
    return sums;
  });
  await(0);
  done.pop_back_n(2);
  return done;
}

void bmm::runTiles(Gpu &gpu, const TiledLayout &layout,
                   StageMultiplier multiply, TileFinisher finish) {
  TileOrder order(gpu);
  auto run = [&](Val number) {
    Job job = order.getJob(number);
    Vals sums = runPipeline(gpu, layout, job, multiply);
    Relay(gpu, layout).end(job, sums, [&] { finish(job.origin, sums); });
  };
  if (!gpu.kernel.schedule.streamK)
    return run(gpu.cluster);
  gpu.awaitPredecessor();
  gpu.e.loop(gpu.cluster, order.end, gpu.countClusters(), [&](Val number) {
    run(number);
    gpu.syncBlock();
  });
}
