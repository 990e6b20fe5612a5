//===- TileLoader.h - From global memory to a stage -------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_GPU_TILELOADER_H
#define BMM_PASSES_LOWER_GPU_TILELOADER_H

#include "passes/lower/Factors.h"
#include "passes/lower/gpu/Gpu.h"

namespace mlir::bmm {

/// One factor's tile in one stage.
struct SharedTile {
  const TiledLayout::Tile &layout;
  Val base;

  /// The address of the element at `free` (along M or N) and `k`.
  Val at(Term free, Term k) const;
  SharedTile moved(Term free, Term k) const { return {layout, at(free, k)}; }
};

/// Moves one factor's tiles to shared memory: by cp.async where that can be,
/// and else through registers, which lets it widen and transpose. What lies
/// past the end of K is zero; what lies past that of M or N is arbitrary.
///
/// cp.async needs aligned addresses. Of a *skewed* row it copies the aligned
/// 16-byte units that the row touches, one more than the row is long, and the
/// warp that copied them shifts the row into place:
///
///     memory, and the stage at first   |..abcdef|ghijklmn|op......|
///     the stage after `settle`         |abcdefgh|ijklmnop|
class TileLoader {
public:
  TileLoader(Gpu &gpu, const TiledLayout &layout, unsigned index,
             const Coord &origin);

  bool isAsync() const { return async; }

  /// Starts to move the tile of `step`. What goes to registers is returned, for
  /// `deliver`.
  Vals fetch(Val step, Val wanted, SharedTile to);
  void deliver(ArrayRef<Val> fetched, SharedTile to);
  /// Finishes a tile whose copies by this thread have landed.
  void settle(SharedTile landed);

private:
  /// The `width` elements that a thread moves at once.
  struct Piece {
    Val free, k, offset;
    /// Of a skewed piece: the bytes from the aligned address below it.
    Val skew;
    /// Whether it is this thread's to write; null if that is so in all threads.
    Val owned;
  };

  FactorReader getReader() const;
  void ifOwned(const Piece &piece, function_ref<void()> write);
  void copy(Val to, Val from, int64_t bytes, Val validBytes);
  void copyNearEnd(Val to, Val from, Val validBytes);
  /// Whether the row of a skewed piece lies inside M or N, if rows go by those.
  Val isInside(const Piece &piece);
  /// Where a piece lies, in the tile that starts `k` further on.
  Val getSource(const Piece &piece, Val k) const;
  void fetchSkewed(const Piece &piece, Val k, Val left, bool nearEnd,
                   SharedTile to);

  Gpu &gpu;
  Emitter &e;
  unsigned index;
  Coord origin;
  const Operand &factor;
  const TiledLayout::Tile &tile;
  int64_t depth, width;
  Type element;
  bool alongK, async;
  /// From the tile's origin to the ends of K, and of M or N.
  Val remaining, remainingFree;
  /// Of a skewed factor: the low bits of the address of the unit that it ends
  /// in.
  Val lastUnit;
  /// Those that this thread loads, and those that it shifts into place.
  SmallVector<Piece> pieces, settled;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_TILELOADER_H
