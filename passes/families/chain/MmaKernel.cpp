//===- MmaKernel.cpp - A chain through mma.sync ---------------------------===//
//
// A block has one job. All its warps copy the next keys and values while they
// work on these, from factors of any strides.
//
//===----------------------------------------------------------------------===//

#include "passes/families/chain/ChainFamily.h"
#include "passes/families/chain/Stream.h"

using namespace mlir;
using namespace mlir::bmm;

void bmm::fill(TileKernel &kernel, const ChainLayout::Tile &tile, Val to,
               const Coord &at, Val end) {
  Emitter &e = kernel.e;
  const ChainTraits &chain = *kernel.traits.chain;
  Operand input = kernel.inputs[tile.input];
  Coord ends = kernel.sizes;
  along(ends, Axis::K) = end.to(kernel.op.getIndexType());
  bool down = tile.rows != Axis::M;
  Value indices;
  for (auto [row, factor] :
       llvm::zip(chain.rows, llvm::drop_begin(chain.factors)))
    if (row && factor == tile.input) {
      indices = kernel.view(kernel.inputs[*row], at, Axis::K, Axis::N, &ends);
      SmallVector<int64_t> strides(input.access.getStrides());
      along(strides, Axis::K) = ShapedType::kDynamic;
      input.access = input.access.with(strides, input.access.getVector());
      along(input.strides, Axis::K) = input.tableStrides[0];
      along(ends, Axis::K) = input.tableSizes[0];
      down = tile.rows != Axis::K;
    }

  int64_t width = input.isUnit(tile.transposed ? tile.rows : tile.columns)
                      ? input.access.getVector()
                      : 1;
  while (width > 1 &&
         tile.height * tile.width % (width * kernel.warps * kWarpSize))
    width /= 2;
  Val loader = {e,
                tile::LoaderOp::create(
                    e, kernel.view(input, at, tile.rows, tile.columns, &ends),
                    along(at, tile.rows), along(at, tile.columns), indices,
                    Value(), ValueRange(), cast<tile::SharedType>(to.getType()),
                    down, kernel.warps, width)};
  if (width > 1)
    kernel.create<tile::CopyOp>(loader, e.i32(0), e.i32(1), to);
  else
    kernel.create<tile::DeliverOp>(
        loader, e.emit<tile::FetchOp>(loader, e.i32(0), e.i32(1)), to);
}

void bmm::emitMmaChain(TileKernel &kernel, const ChainLayout &layout) {
  Emitter &e = kernel.e;
  Chain chain = *Chain::match(*kernel.op.getBody());
  Type element = chain.outer.getLhs().getType();
  int64_t stages = kernel.schedule.stages;
  auto declare = [&](const ChainLayout::Tile &tile, int64_t offset) {
    return e.emit<tile::RingOp>(
        e.getType<tile::RingType>(stages,
                                  ArrayRef<Type>(tile.getType(element))),
        offset, IntegerAttr());
  };
  Val zero = e.i32(0),
      queries = e.emit<tile::SharedOp>(layout.queries.getType(element), zero),
      keys = declare(layout.keys, layout.keyOffset),
      values = declare(layout.values, layout.valueOffset),
      slot = e.emit<tile::SlotOp>(e.getType<tile::SlotType>(stages));
  auto getTile = [&](Val ring, Val at) {
    return kernel.create<tile::StageOp>(ring, at)[0];
  };

  Coord origin = ChainOrder(kernel, layout.getKeyBytes(), layout.resident)
                     .locate(kernel.index(0));
  kernel.create<tile::AwaitPredecessorOp>();
  ChainJob job = ChainJob::plan(kernel, chain, origin);
  // Vectors along the keys are copied whole.
  auto getEnd = [&](const ChainLayout::Tile &tile) {
    return kernel.inputs[tile.input].isUnit(Axis::K) ? kernel.size(Axis::K)
                                                     : job.end;
  };
  auto fetch = [&](Val step, Val to) {
    e.when(step < job.steps, [&] {
      Coord at = job.origin.moved(Axis::K, step * kernel.schedule.tile.k);
      fill(kernel, layout.keys, getTile(keys, to), at, getEnd(layout.keys));
      fill(kernel, layout.values, getTile(values, to), at,
           getEnd(layout.values));
    });
    kernel.create<tile::CommitCopiesOp>();
  };
  fill(kernel, layout.queries, queries, origin, job.end);
  Vals tails;
  for (int64_t offset = layout.tailOffset;
       const ChainLayout::Tile &tail : layout.tails) {
    tails.push_back(
        e.emit<tile::SharedOp>(tail.getType(element), e.i32(offset)));
    fill(kernel, tail, tails.back(), origin, job.end);
    offset += tail.getBytes();
  }
  e.loop(0, e.i32(stages - 1), 1,
         [&](Val step) { fetch(step, e.emit<tile::AdvanceOp>(slot, step)); });

  WarpTile tile = getWarpTile(kernel, /*hopper=*/false, layout.chunks);
  Stream stream(tile, layout, chain, job);
  Val vacated = e.emit<tile::AdvanceOp>(slot, e.i32(stages - 1));
  e.loop(0, job.steps, 1, Carried(stream.state, vacated, slot), [&](Val step) {
    kernel.create<tile::AwaitCopiesOp>(stages - 2);
    kernel.sync(tile::Scope::Block);
    fetch(step + (stages - 1), vacated);
    // A warp whose rows are all padding only copies.
    e.when(along(stream.locate(step), Axis::M) < kernel.size(Axis::M),
           Carried(stream.state), [&] {
             Bindings inputs;
             stream.request(step, inputs);
             Val scores =
                 e.emit<tile::DotOp>(queries, tile.row, getTile(keys, slot),
                                     zero, kernel.zeros(stream.scores));
             Val weights = stream.round(stream.weigh(step, scores, inputs));
             stream.rescale();
             stream.getSums() = e.emit<tile::DotOp>(
                 weights, zero, getTile(values, slot), zero, stream.getSums());
           });
    vacated = std::exchange(slot, e.emit<tile::AdvanceOp>(slot, Value()));
  });
  kernel.create<tile::AwaitCopiesOp>(0);
  kernel.sync(tile::Scope::Block);
  stream.finish({tile, layout.chunks, layout.stagingOffset, zero},
                [&](size_t number, Val lhs, tile::FragmentType type) {
                  return e.emit<tile::DotOp>(lhs, zero, tails[number], zero,
                                             kernel.zeros(type));
                });
}
