//===- WgmmaKernel.cpp - A braid on Hopper --------------------------------===//
//
// As in a chain, a block stays on its multiprocessor, one warp plans its jobs
// and loads their tiles, and each warpgroup has 64 rows. But a warpgroup has no
// registers for two steps' scores. So the tensor cores are kept busy by the
// others, which multiply while it weighs.
//
// Each member of a group is a job of its own, which takes over the sums.
//
//===----------------------------------------------------------------------===//

#include "passes/families/braid/BraidFamily.h"
#include "passes/families/braid/Strands.h"
#include "passes/families/chain/Crew.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

namespace {
class WgmmaBraid : Crew {
public:
  WgmmaBraid(TileKernel &kernel, const BraidLayout &layout)
      : Crew(kernel, layout.warps, layout.barrierOffset), layout(layout),
        order(kernel, layout.keyBytes, layout.resident),
        keys(kernel.schedule.tile.k) {}

  void emit() {
    auto lines = llvm::map_to_vector(layout.lines, [&](unsigned input) -> Type {
      return tile::SharedType::get(
          e.getContext(), {1, keys, kernel.inputs[input].access.getElement()},
          false, keys, 0);
    });
    queries = declare(layout.queries, layout.queryStages, 0, getJobType());
    stages =
        declare(layout.streamed, kernel.schedule.stages, layout.stageOffset,
                lines, /*writers=*/lines.empty() ? 1 : 2);
    querySlot = getFirst(layout.queryStages);
    slot = getFirst(kernel.schedule.stages);
    start(
        layout.registers, [&] { WgmmaBraid(*this).consume(); },
        [&] { WgmmaBraid(*this).produce(); });
  }

private:
  //===--------------------------------------------------------------------===//
  // The producer
  //===--------------------------------------------------------------------===//

  void copyLine(const Operand &input, Val to, const Coord &at) {
    Val loader = {e, tile::LoaderOp::create(
                         e, kernel.view(input, at, Axis::M, Axis::K),
                         kernel.index(0), along(at, Axis::K), Value(), Value(),
                         ValueRange(), cast<tile::SharedType>(to.getType()),
                         /*down=*/false,
                         /*warps=*/1,
                         input.isUnit(Axis::K) ? input.access.getVector() : 1)};
    kernel.create<tile::CopyOp>(loader, e.i32(0), e.i32(1), to);
  }

  void fillStage(const Coord &at) {
    Val full = e.emit<tile::AcquireOp>(stages, slot);
    Vals stage = kernel.create<tile::StageOp>(stages, slot);
    kernel.elect(layout.warps, [&] { load(full, stage, layout.streamed, at); });
    for (auto [input, to] : llvm::zip(
             layout.lines, llvm::drop_begin(stage, layout.streamed.size())))
      copyLine(kernel.inputs[input], to, at);
    if (!layout.lines.empty())
      kernel.create<tile::ArriveOp>(full, 0, /*copies=*/true);
    slot = advance(slot);
  }

  void produce() {
    Val group = order.getGroup();
    e.loop(0, order.count() * group, 1, Carried(querySlot, slot),
           [&](Val turn) {
             Coord origin = order.locate(turn / group);
             if (chain.braid->grouped)
               origin[kernel.traits.batchRank - 1] = turn % group;
             kernel.create<tile::AwaitPredecessorOp>();
             ChainJob job = ChainJob::plan(kernel, chain, origin);
             // The first stage is free before the queries are.
             e.loop(0, job.steps, 1, Carried(slot), [&](Val step) {
               fillStage(job.origin.moved(Axis::K, step * keys));
               e.when(equal(step, 0), [&] {
                 kernel.elect(layout.warps, [&] {
                   load(queries, querySlot, layout.queries, job.origin, &job);
                 });
               });
               kernel.sync(tile::Scope::Warp);
             });
             querySlot = advance(querySlot);
           });
  }

  //===--------------------------------------------------------------------===//
  // The consumers
  //===--------------------------------------------------------------------===//

  void consume() {
    WarpTile tile = getWarpTile(kernel, /*hopper=*/true, layout.chunks);
    Val group = order.getGroup(), zero = kernel.zeros(tile.whole);
    kernel.create<tile::AwaitPredecessorOp>();
    e.loop(0, order.count(), 1, Carried(querySlot, slot), [&](Val turn) {
      Vals sums(chain.braid->outers.size(), zero);
      Coord origin = Vals(kernel.sizes.size(), kernel.index(0));
      e.loop(0, group, 1, Carried(querySlot, slot, sums, origin),
             [&](Val) { llvm::copy(runJob(tile, sums), origin.begin()); });
      Strands::finish(
          {tile, layout.chunks, layout.stagingOffset, turn.to(e.getI32Type())},
          chain, origin, sums);
    });
    Outlet{tile, layout.chunks}.drain();
  }

  Bindings readStage(const Strands &strands, ArrayRef<Val> stage, Val row,
                     Bindings inputs) {
    auto read = [&](unsigned input, Val from, int64_t rows, Val top) {
      inputs[kernel.op.getBody()->getArgument(input)] = e.emit<tile::ReadOp>(
          strands.scores.with(rows, keys).with(tile::getShape(from).element),
          from, top, e.i32(0), Value());
    };
    for (const Tile &bias : layout.getBiases())
      read(bias.input, stage[layout.find(bias.input)], layout.rows, row);
    for (auto [input, from] :
         llvm::zip(layout.lines, stage.drop_front(layout.streamed.size())))
      read(input, from, 1, e.i32(0));
    return inputs;
  }

  Vals wait(int64_t later, ArrayRef<Val> pending) {
    return kernel.create<tile::WaitOp>(later, unwrap(pending));
  }

  /// Adds a job to `sums`, and returns its origin.
  Coord runJob(const WarpTile &tile, Vals &sums) {
    kernel.create<tile::AwaitOp>(queries, querySlot);
    Vals own = kernel.create<tile::StageOp>(queries, querySlot);
    ChainJob job = readJob(own.pop_back_val());
    Strands strands(tile, layout, chain, job);
    Val zero = e.i32(0);

    auto startScores = [&](Val at) {
      kernel.create<tile::AwaitOp>(stages, at);
      Vals stage = kernel.create<tile::StageOp>(stages, at), scores;
      for (auto [lhs, rhs] : llvm::zip(own, stage))
        scores.push_back(e.emit<tile::DotAsyncOp>(
            e.getType<tile::PendingType>(strands.scores.getShape()), lhs,
            tile.row, rhs, zero, Value()));
      return scores;
    };
    auto weigh = [&](Val step, ArrayRef<Val> pending) {
      Bindings inputs = strands.request(step);
      Vals scores = wait(0, pending);
      e.when(equal(step + 1, job.steps),
             [&] { kernel.create<tile::ReleaseOp>(queries, querySlot); });
      return strands.weigh(step, scores,
                           readStage(strands,
                                     kernel.create<tile::StageOp>(stages, slot),
                                     tile.row, inputs));
    };
    auto startSums = [&](ArrayRef<Val> weights) {
      auto type = e.getType<tile::PendingType>(tile.whole.getShape());
      Vals stage = kernel.create<tile::StageOp>(stages, slot), pending;
      for (auto [number, lhs] : llvm::enumerate(weights))
        pending.push_back(e.emit<tile::DotAsyncOp>(
            type, lhs, zero, strands.getValues(number, stage), zero,
            e.emit<tile::BeginOp>(type, sums[number])));
      return pending;
    };
    auto finishSums = [&](int64_t later, ArrayRef<Val> pending) {
      llvm::copy(wait(later, pending), sums.begin());
      kernel.create<tile::ReleaseOp>(stages, slot);
      slot = advance(slot);
    };

    // A turn lasts from one step's sums to the next one's scores.
    if (layout.overlaps) {
      Vals weights = weigh(zero, startScores(slot));
      e.loop(1, job.steps, 1, Carried(slot, sums, weights), [&](Val step) {
        takeTurn();
        Vals pending = startSums(weights), scores = startScores(advance(slot));
        passTurn();
        finishSums(std::ssize(scores), pending);
        llvm::copy(weigh(step, scores), weights.begin());
      });
      finishSums(0, startSums(weights));
    } else {
      takeTurn();
      e.loop(0, job.steps, 1, Carried(slot, sums), [&](Val step) {
        Vals scores = startScores(slot);
        passTurn();
        Vals weights = weigh(step, scores);
        takeTurn();
        finishSums(0, startSums(weights));
      });
      passTurn();
    }
    querySlot = advance(querySlot);
    return job.origin;
  }

  const BraidLayout &layout;
  ChainOrder order;
  int64_t keys;
  /// The rings, and a role's place in each.
  Val queries, stages, querySlot, slot;
};
} // namespace

void bmm::emitWgmmaBraid(TileKernel &kernel, const BraidLayout &layout) {
  WgmmaBraid(kernel, layout).emit();
}
