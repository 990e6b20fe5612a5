//===- Tile.h - The innermost loops: a tile of sums in registers ----------===//

#ifndef BMM_PASSES_FAMILIES_CPU_TILE_H
#define BMM_PASSES_FAMILIES_CPU_TILE_H

#include "passes/families/cpu/Prefetch.h"

namespace mlir::bmm::cpu {

/// The part of a factor that one tile reads, packed or in place.
struct Slab {
  Val base;
  Type element;
  /// In elements: along M or N, and along K.
  Val freeStride, kStride;
  /// How much of M or N is left; null if the whole tile may be read.
  Val extent;
  /// Where it starts in a factor that is converted as it is read.
  std::optional<Coord> origin;

  /// What is left of it after `k` steps of an outer product.
  Slab moved(Val k) const {
    Slab rest = *this;
    rest.base = advance(base, k * kStride, element);
    if (origin)
      rest.origin = origin->moved(Axis::K, k);
    return rest;
  }
};

/// For each of the tile's rows, `vectors` vectors of sums over `depth`.
/// Only the last vector may reach past the rhs.
Vals multiplyOuter(const Share &share, const Slab &lhs, const Slab &rhs,
                   int64_t vectors, Val depth, ArrayRef<Lookahead> streams);

/// For each of the tile's rows, one vector of its sums over `depth`.
Vals multiplyDot(const Share &share, const Slab &lhs, const Slab &rhs,
                 Val depth);

} // namespace mlir::bmm::cpu

#endif // BMM_PASSES_FAMILIES_CPU_TILE_H
