//===- WgmmaKernel.cpp - A chain on Hopper --------------------------------===//
//
// A block stays on its multiprocessor. One warp plans its jobs, and loads their
// tiles by TMA, running ahead across jobs. Each consumer warpgroup has 64 rows.
// In a step it starts the scores of these keys and the sums of the last ones,
// and weighs the scores while the tensor cores work on the sums. In ping-pong,
// warpgroups start their products in turn, so that one weighs while another
// multiplies.
//
//===----------------------------------------------------------------------===//

#include "passes/families/chain/ChainFamily.h"
#include "passes/families/chain/Stream.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class WgmmaChain {
public:
  WgmmaChain(TileKernel &kernel, const ChainLayout &layout)
      : kernel(kernel), e(kernel.e), layout(layout),
        chain(*Chain::match(*kernel.op.getBody())), order(kernel, layout),
        stages(kernel.schedule.stages) {}

  void emit() {
    declareRings();
    kernel.role("consumer", layout.warps,
                layout.producerRegisters ? layout.registers : 0,
                [&] { consume(); });
    kernel.role(
        "producer", kernel.warps - layout.warps, layout.producerRegisters,
        [&] { e.when(equal(kernel.warp, layout.warps), [&] { produce(); }); });
  }

private:
  using Tile = ChainLayout::Tile;

  SmallVector<Tile> getKeyTiles() const {
    SmallVector<Tile> tiles = {layout.keys};
    tiles.append(layout.biases);
    return tiles;
  }

  void declareRings() {
    int64_t barriers = layout.barrierOffset;
    auto declare = [&](ArrayRef<Tile> tiles, int64_t count, int64_t offset,
                       ArrayRef<Type> more = {}) {
      auto types = llvm::map_to_vector(tiles, [&](const Tile &tile) -> Type {
        return tile.getType(kernel.inputs[tile.input].access.getElement());
      });
      llvm::append_range(types, more);
      return e.emit<tile::RingOp>(
          e.getType<tile::RingType>(count, types), offset,
          e.getI64IntegerAttr(
              std::exchange(barriers, barriers + 2 * count * kBarrierBytes)),
          /*writers=*/1, /*readers=*/layout.warps);
    };
    int64_t numbers = ChainJob::countNumbers(kernel.traits);
    Type job = tile::SharedType::get(
        e.getContext(), {1, numbers, e.getI32Type()}, false, numbers, 0);
    queries = declare(layout.queries, layout.queryStages, 0, job);
    keys = declare(getKeyTiles(), stages, layout.keyOffset);
    values = declare(layout.values, stages, layout.valueOffset);
    Vals rings = {queries, keys, values};
    if (!layout.tails.empty())
      rings.push_back(
          tails = declare(layout.tails, layout.queryStages, layout.tailOffset));
    kernel.elect(layout.warps, [&] {
      for (Operand &operand :
           llvm::concat<Operand>(kernel.inputs, kernel.outputs))
        for (Val map : operand.tensorMaps)
          kernel.create<tile::TmaPrefetchOp>(map, ValueRange());
      for (Val ring : rings)
        kernel.create<tile::InitOp>(ring);
    });
    kernel.sync(tile::Scope::Block);
  }

  Val getFirst(int64_t count) {
    return e.emit<tile::SlotOp>(e.getType<tile::SlotType>(count));
  }
  Val advance(Val slot, Value steps = {}) {
    return e.emit<tile::AdvanceOp>(slot, steps);
  }

  //===--------------------------------------------------------------------===//
  // The producer
  //===--------------------------------------------------------------------===//

  /// Fills a slot with the `tiles` that start `at`, and with a `job` after
  /// them.
  void load(Val ring, Val slot, ArrayRef<Tile> tiles, const Coord &at,
            const ChainJob *job = nullptr) {
    Val full = e.emit<tile::AcquireOp>(ring, slot), zero = e.i32(0);
    Vals stage = kernel.create<tile::StageOp>(ring, slot);
    if (job)
      kernel.create<tile::PutOp>(unwrap(job->pack()), stage.back());
    kernel.create<tile::ArriveOp>(
        full,
        llvm::sum_of(llvm::map_range(tiles, std::mem_fn(&Tile::getBytes))));
    for (auto [tile, to] : llvm::zip(tiles, stage)) {
      const Operand &input = kernel.inputs[tile.input];
      Box box = tile.getBox();
      kernel.create<tile::TmaLoadOp>(
          input.tensorMaps[0],
          unwrap(kernel.getCoordinates(input, at, box.inner, box.outer)), to,
          zero, zero, full, Value(), tile.getLength() / box.length,
          /*once=*/kernel.op.getPartial() && !job);
    }
  }

  void produce() {
    Val querySlot = getFirst(layout.queryStages), slot = getFirst(stages);
    e.loop(0, order.count(), 1, Carried(querySlot, slot), [&](Val turn) {
      Coord origin = order.locate(turn);
      kernel.create<tile::AwaitPredecessorOp>();
      ChainJob job = ChainJob::plan(kernel, layout, chain, origin);
      kernel.elect(layout.warps, [&] {
        load(queries, querySlot, layout.queries, job.origin, &job);
        Val own = slot;
        e.loop(0, job.steps, 1, Carried(own), [&](Val step) {
          Coord at = job.origin.moved(Axis::K, step * kernel.schedule.tile.k);
          load(keys, own, getKeyTiles(), at);
          load(values, own, layout.values, at);
          own = advance(own);
        });
        if (tails)
          load(tails, querySlot, layout.tails, origin);
      });
      kernel.sync(tile::Scope::Warp);
      querySlot = advance(querySlot);
      slot = advance(slot, job.steps);
    });
  }

  //===--------------------------------------------------------------------===//
  // The consumers
  //===--------------------------------------------------------------------===//

  /// Each warpgroup has a numbered barrier, at which the one before hands over.
  void takeTurn() {
    if (kernel.schedule.pingpong)
      kernel.create<tile::MeetOp>(kernel.warp / 4 + 1, 8);
  }
  void passTurn() {
    if (kernel.schedule.pingpong)
      kernel.create<tile::MeetOp>((kernel.warp / 4 + 1) % (layout.warps / 4) +
                                      1,
                                  8, /*in_passing=*/true);
  }

  void consume() {
    WarpTile tile = Stream::getWarpTile(kernel, layout);
    Val querySlot = getFirst(layout.queryStages), slot = getFirst(stages),
        count = order.count();
    if (kernel.schedule.pingpong)
      e.when(kernel.warp > layout.warps - 5, [&] { passTurn(); });
    kernel.create<tile::AwaitPredecessorOp>();
    e.loop(0, count, 1, Carried(querySlot, slot), [&](Val turn) {
      runJob(
          tile, querySlot, slot,
          {tile, layout.chunks, layout.stagingOffset, turn.to(e.getI32Type())});
      querySlot = advance(querySlot);
    });
    if (kernel.schedule.pingpong)
      e.when(kernel.warp < 4, [&] { takeTurn(); });
    Outlet{tile, layout.chunks}.drain();
  }

  /// Leaves `slot` at the next job's first.
  void runJob(const WarpTile &tile, Val querySlot, Val &slot,
              const Outlet &outlet) {
    kernel.create<tile::AwaitOp>(queries, querySlot);
    Vals own = kernel.create<tile::StageOp>(queries, querySlot);
    ChainJob job = ChainJob::unpack(
        kernel, chain,
        kernel.create<tile::GetOp>(
            SmallVector<Type>(ChainJob::countNumbers(kernel.traits),
                              e.getI32Type()),
            own[1]));
    Stream stream(tile, layout, chain, job);
    Val zero = e.i32(0);

    auto startScores = [&](Val at) {
      return e.emit<tile::DotAsyncOp>(
          e.getType<tile::PendingType>(stream.scores.getShape()), own[0],
          tile.row, kernel.create<tile::StageOp>(keys, at)[0], zero, Value());
    };
    auto startSums = [&](Val at, Val weights) {
      auto type =
          e.getType<tile::PendingType>(tile::getShape(stream.getSums()));
      return e.emit<tile::DotAsyncOp>(
          type, weights, zero, kernel.create<tile::StageOp>(values, at)[0],
          zero, e.emit<tile::BeginOp>(type, stream.getSums()));
    };
    auto weigh = [&](Val at, Val step, Val scores, int64_t later) {
      Bindings inputs;
      Vals stage = kernel.create<tile::StageOp>(keys, at);
      for (auto [bias, from] :
           llvm::zip(layout.biases, llvm::drop_begin(stage)))
        inputs[kernel.op.getBody()->getArgument(bias.input)] =
            e.emit<tile::ReadOp>(
                stream.scores.with(tile::getShape(from).element), from,
                tile.row, zero, Value());
      stream.request(step, inputs);
      scores = kernel.create<tile::WaitOp>(later, ValueRange(scores))[0];
      kernel.create<tile::ReleaseOp>(keys, at);
      e.when(equal(step + 1, job.steps),
             [&] { kernel.create<tile::ReleaseOp>(queries, querySlot); });
      return stream.weigh(step, scores, inputs);
    };
    auto finishSums = [&](Val at, Val sums) {
      stream.getSums() = kernel.create<tile::WaitOp>(0, ValueRange(sums))[0];
      kernel.create<tile::ReleaseOp>(values, at);
    };

    kernel.create<tile::AwaitOp>(keys, slot);
    Val weights = stream.round(weigh(slot, zero, startScores(slot), 0));
    e.loop(1, job.steps, 1, Carried(slot, weights, stream.state),
           [&](Val step) {
             Val next = advance(slot);
             kernel.create<tile::AwaitOp>(keys, next);
             kernel.create<tile::AwaitOp>(values, slot);
             takeTurn();
             Val scores = startScores(next), sums = startSums(slot, weights);
             passTurn();
             Val wide = e.emit<tile::PinOp>(weigh(next, step, scores, 1));
             // This passes at once. But ptxas would move the wait for the sums
             // above the exponentials, and moves nothing across a loop.
             kernel.create<tile::AwaitOp>(values, slot);
             finishSums(slot, sums);
             stream.rescale();
             weights = stream.round(e.emit<tile::PinOp>(wide));
             slot = next;
           });
    kernel.create<tile::AwaitOp>(values, slot);
    finishSums(slot, startSums(slot, weights));
    slot = advance(slot);
    stream.finish(outlet, [&](size_t number, Val lhs, tile::FragmentType type) {
      if (!number)
        kernel.create<tile::AwaitOp>(tails, querySlot);
      Val sums = e.emit<tile::DotAsyncOp>(
          e.getType<tile::PendingType>(type.getShape()), lhs, zero,
          kernel.create<tile::StageOp>(tails, querySlot)[number], zero,
          Value());
      sums = kernel.create<tile::WaitOp>(0, ValueRange(sums))[0];
      if (number + 1 == layout.tails.size())
        kernel.create<tile::ReleaseOp>(tails, querySlot);
      return sums;
    });
  }

  TileKernel &kernel;
  Emitter &e;
  const ChainLayout &layout;
  Chain chain;
  ChainOrder order;
  int64_t stages;
  /// The rings.
  Val queries, keys, values, tails;
};
} // namespace

void bmm::emitWgmmaChain(TileKernel &kernel, const ChainLayout &layout) {
  WgmmaChain(kernel, layout).emit();
}
