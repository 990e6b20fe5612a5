//===- Pipeline.cpp - A ring of stages that all threads fill --------------===//

#include "passes/families/tiled/Pipeline.h"

#include "passes/families/tiled/ClusterSum.h"
#include "passes/families/tiled/Relay.h"
#include "passes/families/tiled/TileEpilogue.h"

using namespace mlir;
using namespace mlir::bmm;

static tile::SharedType
getTileType(TileKernel &kernel, const PipelineLayout &layout, unsigned factor) {
  const MNK &size = kernel.schedule.tile;
  const PipelineLayout::Tile &tile = layout.tiles[factor];
  return tile::SharedType::get(
      kernel.e.getContext(),
      {factor ? size.k : size.m, factor ? size.n : size.k,
       layout.tensorCores ? kernel.getFactorType() : kernel.getSumType()},
      tile.kMajor == bool(factor), tile.pitchBytes / tile.elementBytes, 0);
}

namespace {
/// Moves one factor's tiles: by cp.async where that can be, and else through
/// registers, which lets it convert them.
struct Feed {
  Feed(TileKernel &kernel, const PipelineLayout &layout, unsigned factor,
       const Coord &origin);

  Val loader;
  bool copies, early, skewed;
};

/// The main loop of one product of one job.
class Pipeline {
public:
  Pipeline(const WarpTile &tile, const PipelineLayout &layout, Val ring,
           const Job &job)
      : tile(tile), kernel(tile.kernel), e(kernel.e), layout(layout),
        ring(ring), job(job), feeds{Feed(kernel, layout, 0, job.origin),
                                    Feed(kernel, layout, 1, job.origin)} {}

  Val run();

private:
  /// Loads the tiles of `step` into `slot`, with `meanwhile` in their shadow.
  void fill(Val step, Val slot, function_ref<void()> meanwhile);
  Val multiply(Val slot, Val sums);

  Vals getTiles(Val slot) { return kernel.create<tile::StageOp>(ring, slot); }
  Val fetch(const Feed &feed, Val step) {
    return e.emit<tile::FetchOp>(feed.loader, step, job.steps);
  }
  bool hasCopies() const { return feeds[0].copies || feeds[1].copies; }
  void awaitCopies(int64_t pending) {
    if (hasCopies())
      kernel.create<tile::AwaitCopiesOp>(pending);
  }

  const WarpTile &tile;
  TileKernel &kernel;
  Emitter &e;
  const PipelineLayout &layout;
  Val ring;
  const Job &job;
  std::array<Feed, 2> feeds;
  /// For each feed that is early, what it has fetched for the next `fill`.
  Vals ahead;
};
} // namespace

Feed::Feed(TileKernel &kernel, const PipelineLayout &layout, unsigned factor,
           const Coord &origin) {
  const PipelineLayout::Tile &own = layout.tiles[factor];
  const Operand &source = kernel.factors[factor];
  tile::SharedType type = getTileType(kernel, layout, factor);
  bool converts = bool(source.access.getAs());
  // cp.async moves 4 to 16 bytes as they are, so it transposes element-wise.
  copies = kernel.target.hasMma() && !converts &&
           type.getElement() == source.access.getElement() &&
           own.width * own.elementBytes >= 4;
  early = own.early;
  skewed = own.skewed;
  bool transposes = kernel.traits.isKMajor(factor) != own.kMajor;

  Axis rows = factor ? Axis::K : Axis::M, columns = factor ? Axis::N : Axis::K;
  SmallVector<Value> modifiers;
  SmallVector<Type> elements = {source.access.getElement()};
  for (const Operand *modifier : kernel.getModifiers(factor)) {
    modifiers.push_back(modifier->access.getIndexed()
                            ? modifier->base
                            : kernel.view(*modifier, origin, rows, columns));
    elements.push_back(tile::getArgumentType(modifiers.back()));
  }
  auto op = tile::LoaderOp::create(
      kernel.e, kernel.view(source, origin, rows, columns), along(origin, rows),
      along(origin, columns),
      /*indices=*/Value(), skewed ? kernel.getLastOffset(source) : Value(),
      modifiers, type,
      /*down=*/factor, kernel.warps, copies && transposes ? 1 : own.width);
  if (converts && kernel.traits.hasPrologue)
    kernel.fill(op.getRegion(), elements,
                [&](ImplicitLocOpBuilder &b, ValueRange each) {
                  return SmallVector<Value>{
                      kernel.convertFactor(factor, b, each)};
                });
  loader = {kernel.e, op};
}

void Pipeline::fill(Val step, Val slot, function_ref<void()> meanwhile) {
  Vals tiles = getTiles(slot), fetched(feeds.size());
  auto start = [&] {
    for (auto [feed, to, cargo] : llvm::zip(feeds, tiles, fetched))
      if (feed.copies)
        kernel.create<tile::CopyOp>(feed.loader, step, job.steps, to);
      else
        cargo = fetch(feed, step + int64_t(feed.early));
  };
  // Shared memory bounds tensor cores, and a copy of nothing still writes its
  // zeros.
  if (layout.tensorCores && feeds[0].copies && feeds[1].copies)
    e.when(step < job.steps, start);
  else
    start();
  if (hasCopies())
    kernel.create<tile::CommitCopiesOp>();
  meanwhile();
  Val *waiting = ahead.begin();
  for (auto [feed, to, cargo] : llvm::zip(feeds, tiles, fetched))
    if (!feed.copies)
      kernel.create<tile::DeliverOp>(
          feed.loader, feed.early ? std::exchange(*waiting++, cargo) : cargo,
          to);
}

Val Pipeline::multiply(Val slot, Val sums) {
  Vals tiles = getTiles(slot);
  auto add = [&] {
    sums = e.emit<tile::DotOp>(tiles[0], tile.row, tiles[1], tile.column, sums);
  };
  // A warp whose part of the tile is all padding leaves shared memory to
  // others.
  if (layout.tensorCores)
    e.when(kernel.isInside(job.origin.moved(tile.row, tile.column)),
           Carried(sums), add);
  else
    add();
  return sums;
}

Val Pipeline::run() {
  int64_t stages = kernel.schedule.stages;
  for (const Feed &feed : feeds)
    if (feed.early)
      ahead.push_back(fetch(feed, e.i32(0)));
  Val slot = e.emit<tile::SlotOp>(e.getType<tile::SlotType>(stages));
  e.loop(0, e.i32(stages - 1), 1, Carried(ahead), [&](Val step) {
    fill(step, e.emit<tile::AdvanceOp>(slot, step), [] {});
  });

  Val sums = resumeSums(kernel, job, tile.whole),
      vacated = e.emit<tile::AdvanceOp>(slot, e.i32(stages - 1));
  e.loop(0, job.steps, 1, Carried(sums, ahead, vacated, slot), [&](Val step) {
    awaitCopies(stages - 2);
    for (auto [feed, landed] : llvm::zip(feeds, getTiles(slot)))
      if (feed.skewed)
        kernel.create<tile::SettleOp>(feed.loader, landed);
    kernel.sync(tile::Scope::Block);
    fill(step + (stages - 1), vacated, [&] { sums = multiply(slot, sums); });
    vacated = std::exchange(slot, e.emit<tile::AdvanceOp>(slot, Value()));
  });
  awaitCopies(0);
  kernel.sync(tile::Scope::Block);
  return sums;
}

void bmm::emitPipeline(const WarpTile &tile, const PipelineLayout &layout) {
  TileKernel &kernel = tile.kernel;
  Emitter &e = kernel.e;
  const Schedule &schedule = kernel.schedule;
  TileOrder order(kernel);
  Type tiles[] = {getTileType(kernel, layout, 0),
                  getTileType(kernel, layout, 1)};
  Val ring = e.emit<tile::RingOp>(
      e.getType<tile::RingType>(schedule.stages, tiles), 0, IntegerAttr());
  auto run = [&](Val number) {
    Job job = order.getJob(number);
    llvm::SaveAndRestore inGroup = confine(kernel, job.bounds);
    Vals sums = kernel.forEachProduct([&](int64_t product) {
      Pipeline pipeline(tile, layout, ring, job);
      // Its addresses are worked out while the kernel before still runs.
      if (!product && !schedule.streamK && !kernel.traits.cut)
        kernel.create<tile::AwaitPredecessorOp>();
      return Vals{pipeline.run()};
    });
    // The stages are free by now.
    finishOrSuspend(kernel, job, sums[0], [&] {
      if (schedule.cluster.k > 1)
        finishInCluster(tile, sums, job.origin, layout.threads);
      else
        TileEpilogue(tile, job.origin)
            .run(sums, {tile, layout.chunks, 0, e.i32(0)});
    });
  };
  order.findGroups(layout, /*mustStep=*/false);
  // The launch has blocks for the most tiles that groups can take.
  if (kernel.traits.cut)
    return e.when(kernel.cluster < order.end, [&] { run(kernel.cluster); });
  if (!schedule.streamK)
    return run(kernel.cluster);
  kernel.create<tile::AwaitPredecessorOp>();
  e.loop(kernel.cluster, order.end, kernel.clusters, [&](Val number) {
    run(number);
    kernel.sync(tile::Scope::Block);
  });
}
