//===- Remapped.h - Runs whose elements repeat or skip ----------*- C++ -*-===//
//
// Along a loop that an operand follows by digits, all aligned stretches of some
// width go through their elements alike. So each distinct element of a stretch
// is loaded once, and a constant shuffle puts it in its places:
//
//     k floordiv 2      memory  a b c d        run  a a b b c c d d
//     k floordiv 128    memory  s              run  s s s s s s s s
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_REMAPPED_H
#define BMM_PASSES_LOWER_REMAPPED_H

#include "passes/lower/Loops.h"

namespace mlir::bmm {

/// What `loadPieces` and `takeRun` do for such a loop.
class RemappedRun {
public:
  RemappedRun(const Loops &loops, const Operand &operand, Axis axis,
              int64_t width);

  /// That of a stretch.
  int64_t getWidth() const { return stretch; }

  Vals load(const Coord &at, bool insideK) const;
  Val take(ArrayRef<Val> &pieces) const;

private:
  /// The offset of the stretch that starts `at`, or of the last one.
  Val locate(Coord at, bool insideK) const;

  const Loops &loops;
  const Operand &operand;
  Axis axis;
  Digits digits;
  int64_t width, stretch;
  /// The distinct indices of a stretch, from its first on, and how many of them
  /// are loaded at once.
  SmallVector<int64_t> indices;
  int64_t piece = 1;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_REMAPPED_H
