//===- ClusterSum.cpp - Split-K through distributed shared memory ---------===//

#include "passes/families/tiled/ClusterSum.h"

#include "passes/families/tiled/TileEpilogue.h"

using namespace mlir;
using namespace mlir::bmm;

/// The sum of the fragments that start at one place of `buffer` in each block.
static Val addParts(TileKernel &kernel, tile::FragmentType type, Val buffer,
                    Val row, Val column) {
  Vals parts;
  for (int64_t peer = 0; peer < kernel.schedule.cluster.k; ++peer)
    parts.push_back(kernel.e.emit<tile::ReadOp>(type, buffer, row, column,
                                                kernel.e.i32(peer)));
  return kernel.map(
      parts,
      [](ImplicitLocOpBuilder &b, ValueRange terms) -> SmallVector<Value> {
        Value sum = terms[0];
        for (Value term : terms.drop_front())
          sum = sum.getType().isInteger()
                    ? Value(arith::AddIOp::create(b, sum, term))
                    : arith::AddFOp::create(b, sum, term);
        return {sum};
      })[0];
}

void bmm::finishInCluster(const WarpTile &tile, ArrayRef<Val> sums,
                          const Coord &origin, int64_t threads) {
  TileKernel &kernel = tile.kernel;
  Emitter &e = kernel.e;
  const MNK &size = kernel.schedule.tile;
  ExchangeLayout exchange(kernel.traits, kernel.schedule);
  Type element = kernel.getSumType();
  bool down = exchange.axis == Axis::M;
  auto bufferType = tile::SharedType::get(
      e.getContext(), {size.m, size.n, element}, down, exchange.pitch, 0);
  Vals buffers;
  for (Val own : sums) {
    buffers.push_back(e.emit<tile::SharedOp>(
        bufferType, e.i32(std::ssize(buffers) * bufferType.getBytes())));
    kernel.create<tile::WriteOp>(kernel.widenSums(own), buffers.back(),
                                 tile.row, tile.column);
  }
  kernel.create<tile::ClusterArriveOp>();
  kernel.create<tile::ClusterAwaitOp>();

  // A thread takes several runs in each turn, so that their latencies overlap.
  constexpr int64_t kRun = ExchangeLayout::kRun;
  int64_t parts = kernel.schedule.cluster.k,
          share = ceilDiv(exchange.rows, parts);
  int64_t turns = ceilDiv(share * exchange.columns / kRun,
                          std::max<int64_t>(8 / parts, 2) * threads),
          lines = ceilDiv(share, turns);
  auto type = tile::FragmentType::get(
      {down ? size.m : lines, down ? lines : size.n, element},
      {tile::Spread::Dealt, down ? kRun : 1, down ? 1 : kRun, threads});
  Axis across = down ? Axis::N : Axis::M;
  Coord ends = kernel.sizes;
  along(ends, across) =
      min(along(origin, across) + min((kernel.rank + 1) * share, exchange.rows),
          kernel.size(across));
  Val slots = e.emit<tile::SharedOp>(
      tile::SharedType::get(e.getContext(), {1, threads, element}, false,
                            threads, 0),
      e.i32(exchange.slotOffset));

  e.loop(0, e.i32(share), lines, [&](Val done) {
    Val line = kernel.rank * share + done, zero = e.i32(0);
    Vals totals = llvm::map_to_vector(buffers, [&](Val buffer) {
      return addParts(kernel, type, buffer, down ? zero : line,
                      down ? line : zero);
    });
    Coord at = origin.moved(across, line);
    Vals inputs = requestInputs(kernel, type, at);
    kernel.create<tile::AnchorOp>(unwrap(totals), slots);
    e.when(done > share - lines - 1,
           [&] { kernel.create<tile::ClusterArriveOp>(); });
    for (auto [output, value] :
         llvm::enumerate(applyEpilogue(kernel, totals, inputs)))
      storeOutput(kernel, output, value, at, &ends);
  });
  kernel.create<tile::ClusterAwaitOp>();
}
