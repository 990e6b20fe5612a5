//===- Conversion.h - An lhs that is decoded in registers -------*- C++ -*-===//
//
// TMA brings the words as they are, and each thread decodes just the elements
// that it must supply to wgmma. What the prologue reads beside them comes from
// global memory, in one of three ways:
//
//     not following K, or repeating within a chunk     once for a job
//     lasting for a chunk or more, as a group's scale  a step ahead
//     an iota that lasts so long                       where it is used
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_WGMMA_CONVERSION_H
#define BMM_PASSES_FAMILIES_WGMMA_CONVERSION_H

#include "passes/families/tiled/TileOrder.h"
#include "passes/families/tiled/WarpTile.h"
#include "passes/families/wgmma/Layout.h"

namespace mlir::bmm {

class Conversion {
public:
  Conversion(const WarpTile &tile, const WgmmaLayout &layout, const Job &job);

  /// Takes what was requested for `step`, and requests that of the next.
  void begin(Val step);
  /// The step's words, from `row` of the tile `from` on.
  Val read(Val from, Val row);
  /// The portion of the lhs that starts `first` along K in `words`. If it
  /// `masks`, what lies past K's end is zero.
  Val convert(Val words, int64_t first, bool masks);

  /// The loop over steps carries these.
  Vals ahead;

private:
  struct Modifier {
    const Operand &operand;
    /// How long along K each of `values` lasts; 0 if there is one for the job.
    int64_t lifetime;
    Val view;
    Vals values;
  };
  tile::FragmentType getType(const Modifier &modifier, int64_t columns) const;
  Vals request(Val from);

  const WarpTile &tile;
  TileKernel &kernel;
  Emitter &e;
  const WgmmaLayout &layout;
  const Job &job;
  int64_t depth;
  /// The warpgroup's first row, and where the step starts along K.
  Val top, k;
  SmallVector<Modifier, 0> modifiers;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_WGMMA_CONVERSION_H
