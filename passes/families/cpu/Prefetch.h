//===- Prefetch.h - Asking for what later tiles will read -------*- C++ -*-===//
//
// Tiles walk over short rows side by side, which hardware prefetchers do not
// follow. A batch of small products would wait for memory most of the time.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_CPU_PREFETCH_H
#define BMM_PASSES_FAMILIES_CPU_PREFETCH_H

#include "passes/families/cpu/Cpu.h"

namespace mlir::bmm::cpu {

/// Memory that a tile asks for, `rate` bytes further on in each of its steps.
/// Once in `period` steps is often enough to miss no line.
struct Lookahead {
  Val address, rate;
  int64_t period = 1;
};

/// Gives each row of an outer product's tiles a quota of lines to ask for: of
/// the next panel if the cache has room, and else of the lhs further down.
class Prefetcher {
public:
  Prefetcher(const Share &share, const Panel &panel);

  /// Before the row of tiles at `at`. A dense quota is left to the tiles, which
  /// ask for it at an even pace; any other is asked for at once.
  SmallVector<Lookahead, 2> startRow(const Coord &at) const;

  /// Before the tile that is `n` columns into that row. Asks for the lines that
  /// its epilogue will touch, and returns the tile's part of the quota.
  SmallVector<Lookahead, 2> startTile(const Coord &at, Val n, int64_t width,
                                      ArrayRef<Lookahead> row) const;

private:
  /// `lines` lines of `bytes` bytes, which start `pitch` bytes apart.
  struct Quota {
    unsigned factor;
    Val lines, bytes, pitch;
    Val fits, isDense, rate;
  };

  /// Whether the rhs is read in place, in short passes. Then there is no quota,
  /// and each tile asks for what it will read in the next pass.
  bool streamsRhs() const;
  void addQuota(unsigned factor, Val lines, Val length);

  const Share &share;
  const Panel &panel;
  Val depth;
  SmallVector<Quota, 2> quotas;
};

} // namespace mlir::bmm::cpu

#endif // BMM_PASSES_FAMILIES_CPU_PREFETCH_H
