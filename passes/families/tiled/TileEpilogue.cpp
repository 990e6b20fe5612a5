//===- TileEpilogue.cpp - From finished sums to outputs -------------------===//

#include "passes/families/tiled/TileEpilogue.h"

#include "mlir/IR/IRMapping.h"
#include "passes/families/tiled/Runs.h"
#include "passes/families/tiled/SideProduct.h"

using namespace mlir;
using namespace mlir::bmm;

Vals bmm::requestInputs(TileKernel &kernel, tile::FragmentType type,
                        const Coord &at) {
  Vals requested =
      llvm::map_to_vector(kernel.inputs, [&](const Operand &input) {
        return input.access.getOwnK() ? Val() : kernel.request(input, type, at);
      });
  if (std::optional<SideProduct> side = SideProduct::find(kernel))
    for (auto [input, factor] :
         llvm::zip(side->inputs, side->request(type, at)))
      requested[input] = factor;
  return requested;
}

Vals bmm::applyEpilogue(TileKernel &kernel, ArrayRef<Val> sums,
                        ArrayRef<Val> requested) {
  Block &body = *kernel.op.getBody();
  SmallVector<Value> known(body.getArguments().take_front(sums.size()));
  Vals fragments = llvm::map_to_vector(
      sums, [&](Val each) { return kernel.widenSums(each); });
  for (auto [input, argument, value] :
       llvm::zip(kernel.inputs, body.getArguments().drop_front(sums.size()),
                 requested))
    if (!input.access.getOwnK()) {
      known.push_back(argument);
      fragments.push_back(kernel.receive(value));
    }
  if (std::optional<SideProduct> side = SideProduct::find(kernel)) {
    known.push_back(side->op);
    fragments.push_back(
        side->finish(requested[side->inputs[0]], requested[side->inputs[1]]));
  }
  if (kernel.traits.within)
    return reduceRuns(kernel, known, fragments);
  return kernel.map(
      fragments, [&](ImplicitLocOpBuilder &b, ValueRange elements) {
        IRMapping mapping;
        mapping.map(known, elements);
        return cloneScalars(b, body.getTerminator()->getOperands(), mapping);
      });
}

TileEpilogue::TileEpilogue(const WarpTile &tile, const Coord &origin)
    : tile(tile), origin(origin), first(request(tile.kernel.e.i32(0))) {}

void TileEpilogue::run(ArrayRef<Val> sums, const Outlet &outlet) {
  Emitter &e = tile.kernel.e;
  Vals ahead = first;
  auto finish = [&](Val number) {
    Vals chunks = tile.slice(sums, number), due = ahead;
    if (tile.chunks > 1)
      llvm::copy(request(min(number + 1, tile.chunks - 1)), ahead.begin());
    outlet.store(origin, number, applyEpilogue(tile.kernel, chunks, due));
  };
  if (tile.chunks == 1)
    finish(e.i32(0));
  else
    e.loop(0, e.i32(tile.chunks), 1, Carried(ahead), finish);
}

Vals TileEpilogue::computeAll(ArrayRef<Val> sums) {
  Emitter &e = tile.kernel.e;
  SmallVector<SmallVector<Value>> outputs(tile.kernel.outputs.size());
  Vals ahead = first;
  for (int64_t number = 0; number < tile.chunks; ++number) {
    Vals due = std::exchange(
        ahead, number + 1 < tile.chunks ? request(e.i32(number + 1)) : Vals());
    for (auto [chunks, chunk] : llvm::zip(
             outputs,
             applyEpilogue(tile.kernel, tile.slice(sums, e.i32(number)), due)))
      chunks.push_back(chunk);
  }
  return llvm::map_to_vector(outputs, [&](ArrayRef<Value> chunks) {
    return e.emit<tile::JoinOp>(
        tile.whole.with(tile::getShape(chunks[0]).element), chunks);
  });
}
