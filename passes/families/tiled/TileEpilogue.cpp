//===- TileEpilogue.cpp - From finished sums to outputs -------------------===//

#include "passes/families/tiled/TileEpilogue.h"

using namespace mlir;
using namespace mlir::bmm;

Vals bmm::requestInputs(TileKernel &kernel, tile::FragmentType type,
                        const Coord &at) {
  return llvm::map_to_vector(kernel.inputs, [&](const Operand &input) {
    return kernel.request(input, type, at);
  });
}

Vals bmm::applyEpilogue(TileKernel &kernel, ArrayRef<Val> sums,
                        ArrayRef<Val> requested) {
  Vals arguments = llvm::map_to_vector(
      sums, [&](Val each) { return kernel.widenSums(each); });
  for (Val input : requested)
    arguments.push_back(kernel.receive(input));
  Block &body = *kernel.op.getBody();
  return kernel.map(arguments,
                    [&](ImplicitLocOpBuilder &b, ValueRange elements) {
                      return inlineScalars(b, body, elements,
                                           body.getTerminator()->getOperands());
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
