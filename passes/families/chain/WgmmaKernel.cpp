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
#include "passes/families/chain/Crew.h"
#include "passes/families/chain/Stream.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class WgmmaChain : Crew {
public:
  WgmmaChain(TileKernel &kernel, const ChainLayout &layout)
      : Crew(kernel, layout.warps, layout.barrierOffset), layout(layout),
        order(kernel, layout.getKeyBytes(), layout.resident),
        stages(kernel.schedule.stages) {}

  void emit() {
    queries = declare(layout.queries, layout.queryStages, 0, getJobType());
    keys = declare(getKeyTiles(), stages, layout.keyOffset);
    values = declare(layout.values, stages, layout.valueOffset);
    if (!layout.tails.empty())
      tails = declare(layout.tails, layout.queryStages, layout.tailOffset);
    start(layout.registers, [&] { consume(); }, [&] { produce(); });
  }

private:
  SmallVector<Tile> getKeyTiles() const {
    SmallVector<Tile> tiles = {layout.keys};
    tiles.append(layout.biases);
    return tiles;
  }

  void produce() {
    Val querySlot = getFirst(layout.queryStages), slot = getFirst(stages);
    e.loop(0, order.count(), 1, Carried(querySlot, slot), [&](Val turn) {
      Coord origin = order.locate(turn);
      kernel.create<tile::AwaitPredecessorOp>();
      ChainJob job = ChainJob::plan(kernel, chain, origin, layout.endsFlush);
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

  void consume() {
    WarpTile tile = getWarpTile(kernel, /*hopper=*/true, layout.chunks);
    Val querySlot = getFirst(layout.queryStages), slot = getFirst(stages),
        count = order.count();
    kernel.create<tile::AwaitPredecessorOp>();
    e.loop(0, count, 1, Carried(querySlot, slot), [&](Val turn) {
      runJob(
          tile, querySlot, slot,
          {tile, layout.chunks, layout.stagingOffset, turn.to(e.getI32Type())});
      querySlot = advance(querySlot);
    });
    Outlet{tile, layout.chunks}.drain();
  }

  /// Leaves `slot` at the next job's first.
  void runJob(const WarpTile &tile, Val querySlot, Val &slot,
              const Outlet &outlet) {
    kernel.create<tile::AwaitOp>(queries, querySlot);
    Vals own = kernel.create<tile::StageOp>(queries, querySlot);
    ChainJob job = readJob(own[1]);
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

  const ChainLayout &layout;
  ChainOrder order;
  int64_t stages;
  /// The rings.
  Val queries, keys, values, tails;
};
} // namespace

void bmm::emitWgmmaChain(TileKernel &kernel, const ChainLayout &layout) {
  WgmmaChain(kernel, layout).emit();
}
