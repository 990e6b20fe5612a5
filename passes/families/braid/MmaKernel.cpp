//===- MmaKernel.cpp - A braid through mma.sync ---------------------------===//
//
// A block has one tile of rows, for which it takes each member of the group in
// turn. All its warps copy the next stages while they work on this one.
//
//===----------------------------------------------------------------------===//

#include "passes/families/braid/BraidFamily.h"
#include "passes/families/braid/Strands.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class MmaBraid {
public:
  MmaBraid(TileKernel &kernel, const BraidLayout &layout)
      : kernel(kernel), e(kernel.e), layout(layout),
        chain(*Chain::match(*kernel.op.getBody())),
        tile(getWarpTile(kernel, /*hopper=*/false, layout.chunks)),
        stages(kernel.schedule.stages),
        sums(chain.braid->outers.size(), kernel.zeros(tile.whole)) {}

  void emit() {
    Type element = chain.outer.getLhs().getType();
    for (int64_t offset = 0; const BraidLayout::Tile &each : layout.queries) {
      queries.push_back(
          e.emit<tile::SharedOp>(each.getType(element), e.i32(offset)));
      offset += each.getBytes();
    }
    auto types = llvm::map_to_vector(
        layout.streamed, [&](const BraidLayout::Tile &each) -> Type {
          return each.getType(element);
        });
    ring = e.emit<tile::RingOp>(e.getType<tile::RingType>(stages, types),
                                layout.stageOffset, IntegerAttr());

    ChainOrder order(kernel, layout.keyBytes, layout.resident);
    Coord origin = order.locate(kernel.index(0));
    kernel.create<tile::AwaitPredecessorOp>();
    e.loop(0, order.getGroup(), 1, Carried(sums), [&](Val member) {
      Coord own = origin;
      if (chain.braid->grouped)
        own[kernel.traits.batchRank - 1] = member;
      runJob(ChainJob::plan(kernel, chain, own));
    });
    Strands::finish({tile, layout.chunks, layout.stagingOffset, e.i32(0)},
                    chain, origin, sums);
  }

private:
  void fetch(const ChainJob &job, Val step, Val slot) {
    e.when(step < job.steps, [&] {
      Coord at = job.origin.moved(Axis::K, step * kernel.schedule.tile.k);
      Vals stage = kernel.create<tile::StageOp>(ring, slot);
      for (auto [place, each] : llvm::enumerate(layout.streamed))
        if (each.rows == Axis::K ||
            !llvm::is_contained(layout.valueTiles, place))
          fill(kernel, each, stage[place], at, kernel.size(Axis::K));
        else
          fill(kernel, each.transpose(), transpose(stage[place]), at,
               kernel.size(Axis::K));
    });
    kernel.create<tile::CommitCopiesOp>();
  }

  void multiply(Strands &strands, Val step, Val slot) {
    Val zero = e.i32(0);
    Bindings inputs = strands.request(step);
    Vals stage = kernel.create<tile::StageOp>(ring, slot), scores;
    for (auto [lhs, rhs] : llvm::zip(queries, stage))
      scores.push_back(e.emit<tile::DotOp>(lhs, tile.row, rhs, zero,
                                           kernel.zeros(strands.scores)));
    for (auto [number, weights] :
         llvm::enumerate(strands.weigh(step, scores, inputs)))
      sums[number] = e.emit<tile::DotOp>(
          weights, zero, strands.getValues(number, stage), zero, sums[number]);
  }

  void runJob(const ChainJob &job) {
    for (auto [each, to] : llvm::zip(layout.queries, queries))
      fill(kernel, each, to, job.origin, kernel.size(Axis::K));
    Val slot = e.emit<tile::SlotOp>(e.getType<tile::SlotType>(stages)),
        vacated = e.emit<tile::AdvanceOp>(slot, e.i32(stages - 1));
    e.loop(0, e.i32(stages - 1), 1, [&](Val step) {
      fetch(job, step, e.emit<tile::AdvanceOp>(slot, step));
    });
    Strands strands(tile, layout, chain, job);
    e.loop(0, job.steps, 1, Carried(sums, vacated, slot), [&](Val step) {
      kernel.create<tile::AwaitCopiesOp>(stages - 2);
      kernel.sync(tile::Scope::Block);
      fetch(job, step + (stages - 1), vacated);
      // A warp whose rows are all padding only copies.
      e.when(along(strands.locate(step), Axis::M) < kernel.size(Axis::M),
             Carried(sums), [&] { multiply(strands, step, slot); });
      vacated = std::exchange(slot, e.emit<tile::AdvanceOp>(slot, Value()));
    });
    kernel.create<tile::AwaitCopiesOp>(0);
    kernel.sync(tile::Scope::Block);
  }

  TileKernel &kernel;
  Emitter &e;
  const BraidLayout &layout;
  Chain chain;
  WarpTile tile;
  int64_t stages;
  Vals queries, sums;
  Val ring;
};
} // namespace

void bmm::emitMmaBraid(TileKernel &kernel, const BraidLayout &layout) {
  MmaBraid(kernel, layout).emit();
}
