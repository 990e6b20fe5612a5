//===- Strands.cpp - A braid's weights and epilogue -----------------------===//

#include "passes/families/braid/Strands.h"

using namespace mlir;
using namespace mlir::bmm;

Val bmm::transpose(Val tile) {
  return tile.emitter().emit<tile::TransposedOp>(
      cast<tile::SharedType>(tile.getType()).transpose(), tile);
}

Strands::Strands(const WarpTile &tile, const BraidLayout &layout,
                 const Chain &chain, const ChainJob &job)
    : scores(
          tile.whole.with(tile.whole.getRows(), tile.kernel.schedule.tile.k)),
      tile(tile), kernel(tile.kernel), e(kernel.e), layout(layout),
      chain(chain), job(job) {
  Coord at = locate(e.i32(0));
  for (unsigned number : kernel.traits.chain->scoreInputs.set_bits())
    if (!kernel.inputs[number].follows(Axis::K))
      requestInputs(kernel, chain, kernel.op.getBody()->getArgument(number),
                    scores, at, Axis::K, ofRows);
  if (chain.window)
    bounds = findWindows(kernel, chain, scores.with(scores.getRows(), 1), at);
}

Coord Strands::locate(Val step) const {
  return job.origin.moved(Axis::M, tile.row)
      .moved(Axis::K, step * scores.getColumns());
}

Bindings Strands::request(Val step) {
  Bindings inputs = ofRows;
  for (unsigned number : kernel.traits.chain->scoreInputs.set_bits())
    if (layout.find(number) == layout.streamed.size() &&
        !llvm::is_contained(layout.lines, number))
      requestInputs(kernel, chain, kernel.op.getBody()->getArgument(number),
                    scores, locate(step), Axis::K, inputs);
  return inputs;
}

Vals Strands::weigh(Val step, ArrayRef<Val> products, const Bindings &inputs) {
  auto compute = [&](bool plain) {
    Bindings known;
    for (auto [inner, product] : llvm::zip(chain.braid->inners, products))
      known[DotOp(inner)] = product;
    for (auto input : inputs)
      known.insert(input);
    SmallVector<Value, 2> wanted = chain.getUnwindowed(plain);
    if (chain.braid->tapped)
      wanted.push_back(
          kernel.op.getBody()->getTerminator()->getOperands().back());
    requestInputs(kernel, chain, wanted, scores, locate(step), Axis::K, known);
    return evaluate(kernel, wanted, known, /*rough=*/true);
  };
  Vals weights = chain.hasHoles()
                     ? e.branch(
                           job.solid, [&] { return compute(true); },
                           [&] { return compute(false); })
                     : compute(true);
  if (chain.braid->tapped)
    storeTap(weights.pop_back_val(), locate(step));
  weights = job.hide(kernel, chain, weights,
                     along(locate(step), Axis::K).to(e.getI32Type()), bounds);
  return mapElements(kernel, weights, [&](ArrayRef<Val> wide) {
    return Vals(llvm::map_range(wide, [&](Val each) {
      return each.to(DotOp(chain.outer).getLhs().getType());
    }));
  });
}

void Strands::storeTap(Val wide, const Coord &at) {
  const Operand &output = kernel.outputs.back();
  Val value = mapElements(kernel, wide, [&](ArrayRef<Val> x) {
    return Vals{x[0].to(output.access.getElement())};
  })[0];
  kernel.create<tile::StoreOp>(value, kernel.view(output, at, Axis::M, Axis::K),
                               along(at, Axis::M), along(at, Axis::K));
}

Val Strands::getValues(size_t number, ArrayRef<Val> stage) {
  size_t place = layout.valueTiles[number];
  return layout.streamed[place].rows == Axis::K ? stage[place]
                                                : transpose(stage[place]);
}

void Strands::finish(const Outlet &outlet, const Chain &chain,
                     const Coord &origin, ArrayRef<Val> sums) {
  const WarpTile &tile = outlet.tile;
  TileKernel &kernel = tile.kernel;
  ValueRange outputs =
      kernel.op.getBody()->getTerminator()->getOperands().drop_back(
          chain.braid->tapped);
  Coord start = origin;
  along(start, Axis::K) = kernel.index(0);
  for (int64_t chunk = 0; chunk < tile.chunks; ++chunk) {
    Val number = kernel.e.i32(chunk);
    Bindings known;
    for (auto [sum, part] :
         llvm::zip(chain.braid->sums, tile.slice(sums, number)))
      known[sum] = part;
    requestInputs(kernel, chain, outputs, tile.chunk,
                  tile.locate(start, number), Axis::N, known);
    outlet.store(start, number, evaluate(kernel, outputs, known));
  }
}
