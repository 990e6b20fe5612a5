//===- WarpTile.cpp - A warp's part of a tile, in chunks ------------------===//

#include "passes/families/tiled/WarpTile.h"

#include "dialect/tile/Grid.h"

using namespace mlir;
using namespace mlir::bmm;

WarpTile::WarpTile(TileKernel &kernel, tile::FragmentType whole,
                   tile::FragmentType chunk, Val row, Val column)
    : kernel(kernel), whole(whole), chunk(chunk), row(row), column(column),
      chunks(tile::Grid(whole).countChunks(tile::Grid(chunk))),
      top(row + kernel.warp % 4 * tile::Grid(whole).warpStride) {}

Coord WarpTile::locate(const Coord &origin, Val number) const {
  tile::Grid all(whole), own(chunk);
  int64_t across = all.countAcross(own);
  Val down = across == chunks ? number.like(0) : number / across,
      right = across == chunks ? number : number % across;
  return origin.moved(top, column)
      .moved(own.rows.count == all.rows.run
                 ? down * all.rows.pitch
                 : all.rows.getOffset(down * own.rows.count),
             right * chunk.getColumns());
}

Vals WarpTile::slice(ArrayRef<Val> fragments, Val number) const {
  auto types = llvm::map_to_vector(fragments, [&](Val each) -> Type {
    return chunk.with(tile::getShape(each).element);
  });
  return kernel.create<tile::SliceOp>(types, unwrap(fragments), number);
}
