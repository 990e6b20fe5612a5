//===- SharedTile.cpp - Addresses in a tile -------------------------------===//

#include "passes/lower/tile/SharedTile.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::tile;

SharedTile SharedTile::moved(Term row, Term column) const {
  Val zero = base.emitter().i32(0);
  Val line = row.beside(zero), place = column.beside(zero);
  if (type.getTransposed())
    std::swap(line, place);
  int64_t stride =
      type.getElementBytes() * (type.getSwizzle() ? type.countLines() : 1);
  return {type, advance(base, line * type.getLineBytes() + place * stride)};
}

Val SharedTile::at(Val row, Val column, int64_t down, int64_t right) const {
  int64_t swizzle = type.getSwizzle();
  if (!swizzle)
    return moved(row, column).moved(down, right).base;
  if (type.getTransposed()) {
    std::swap(row, column);
    std::swap(down, right);
  }
  // The pattern repeats after 8 lines, so those share their registers.
  Val byte = (column + right) * type.getElementBytes(), line = row + down % 8;
  Val phase = (line * swizzle >> 7) & (swizzle / 16 - 1);
  return advance(advance(base, line * swizzle + (byte % swizzle ^ phase << 4)),
                 byte / swizzle * (type.countLines() * swizzle) +
                     down / 8 * 8 * swizzle);
}

int64_t SharedTile::getPieceWidth(Axis axis, int64_t width) const {
  if ((axis == Axis::M) != type.getTransposed())
    return 1;
  return std::gcd(width,
                  std::gcd(type.getLineBytes(), 16) / type.getElementBytes());
}
