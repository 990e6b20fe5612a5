//===- TileEpilogue.cpp - From finished sums to outputs -------------------===//

#include "passes/families/tiled/TileEpilogue.h"

using namespace mlir;
using namespace mlir::bmm;

static Val getIota(TileKernel &kernel, const Operand &iota,
                   tile::FragmentType type, const Coord &at) {
  Emitter &e = kernel.e;
  Type i64 = e.getI64Type();
  auto spread = [&](Val scalar) {
    return e.emit<tile::SplatOp>(type.with(i64), scalar.to(i64));
  };
  // What lies past the loops is never stored, and so need not be clamped.
  Vals parts = {spread(iota.first + iota.getOffset(at))};
  for (Axis axis : {Axis::M, Axis::N})
    if (iota.follows(axis))
      parts.append({e.emit<tile::IotaOp>(type.with(e.getI32Type()), e.i32(0),
                                         int64_t(axis)),
                    spread(along(iota.strides, axis))});
  return kernel.map(
      parts,
      [&](ImplicitLocOpBuilder &b, ValueRange elements) -> SmallVector<Value> {
        Value sum = elements[0];
        for (size_t index = 1; index < elements.size(); index += 2)
          sum = arith::AddIOp::create(
              b, sum,
              arith::MulIOp::create(
                  b, arith::ExtSIOp::create(b, i64, elements[index]),
                  elements[index + 1]));
        return {sum};
      })[0];
}

Vals bmm::requestInputs(TileKernel &kernel, tile::FragmentType type,
                        const Coord &at) {
  return llvm::map_to_vector(kernel.inputs, [&](const Operand &input) {
    if (input.access.getIota())
      return getIota(kernel, input, type, at);
    Val view = kernel.view(input, at, Axis::M, Axis::N);
    return kernel.e.emit<tile::RequestOp>(
        kernel.e.getType<tile::TransitType>(
            type.with(input.access.getElement()),
            cast<tile::ViewType>(view.getType())),
        view, along(at, Axis::M), along(at, Axis::N));
  });
}

Vals bmm::applyEpilogue(TileKernel &kernel, ArrayRef<Val> sums,
                        ArrayRef<Val> requested) {
  Vals arguments = llvm::map_to_vector(
      sums, [&](Val each) { return kernel.widenSums(each); });
  for (Val input : requested)
    arguments.push_back(isa<tile::TransitType>(input.getType())
                            ? kernel.e.emit<tile::ReceiveOp>(input)
                            : input);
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
