//===- Loader.h - From global memory to a tile ------------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_TILE_LOADER_H
#define BMM_PASSES_LOWER_TILE_LOADER_H

#include "dialect/tile/Ops.h"
#include "passes/lower/Factors.h"
#include "passes/lower/tile/SharedTile.h"
#include "passes/lower/tile/View.h"

namespace mlir::bmm::tile {

/// The code of a `tile.loader`. Here its steps go along K, and the other axis
/// is *free*.
///
/// cp.async needs aligned addresses. Of a *skewed* row it copies the aligned
/// 16-byte units that the row touches, one more than the row is long, and the
/// warp that copied them shifts the row into place:
///
///     memory, and the stage at first   |..abcdef|ghijklmn|op......|
///     the stage after `settle`         |abcdefgh|ijklmnop|
class Loader {
public:
  struct Operands {
    const View &view;
    Val row, column;
    /// Either may be null.
    const View *indices;
    Val last;
    /// As factors.
    SmallVector<Operand, 0> modifiers;
  };

  Loader(Gpu &gpu, LoaderOp op, const Operands &operands);

  void copy(Val step, Val wanted, SharedTile to);
  void settle(SharedTile landed);

  Vals fetch(Val step, Val wanted);
  void deliver(ArrayRef<Val> fetched, SharedTile to);

private:
  /// The `width` elements that a thread moves at once.
  struct Piece {
    /// Its place in the tile, its line in the view, and its offset in memory.
    Val free, k, line, offset;
    /// Of a skewed piece: the bytes from the aligned address below it.
    Val skew;
    /// Whether it is this thread's to write; null if that is so in all threads.
    Val owned;
  };

  Piece getPiece(Val thread, int64_t first, const View *indices) const;
  FactorReader getReader() const;
  Val locate(SharedTile tile, const Piece &piece, int64_t index = 0) const;
  void ifOwned(const Piece &piece, function_ref<void()> write);
  void copyBytes(Val to, Val from, int64_t bytes, Val validBytes);
  void copyNearEnd(Val to, Val from, Val validBytes);
  /// Whether the line of a skewed piece lies inside the free axis, if lines go
  /// by that.
  Val isInside(const Piece &piece);
  /// Where a piece lies, in the tile that starts `k` further on.
  Val getSource(const Piece &piece, Val k) const;
  void copySkewed(const Piece &piece, Val k, Val left, bool nearEnd,
                  SharedTile to);

  Gpu &gpu;
  Emitter &e;
  View view;
  SmallVector<Operand, 0> modifiers;
  Block *prologue;
  SharedType tile;
  Coord origin;
  bool down;
  /// Whether a thread's elements lie along K, in memory and in the tile.
  bool alongK, tileAlongK;
  int64_t depth, width, threads;
  /// The pieces of a tile, and of one line in memory.
  int64_t count, perLine;
  /// From the origin to the ends of K, and of the free axis.
  Val remaining, remainingFree;
  /// If it is skewed: the low bits of the address of the buffer's last unit.
  Val lastUnit;
  /// Those that this thread loads, and those that it shifts into place.
  SmallVector<Piece> pieces, settled;
};

} // namespace mlir::bmm::tile

#endif // BMM_PASSES_LOWER_TILE_LOADER_H
