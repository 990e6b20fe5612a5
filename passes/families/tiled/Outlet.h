//===- Outlet.h - From outputs in registers to memory -----------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_OUTLET_H
#define BMM_PASSES_FAMILIES_TILED_OUTLET_H

#include "passes/families/tiled/Layouts.h"
#include "passes/families/tiled/WarpTile.h"

namespace mlir::bmm {

/// Stores `value`, which starts `at`, from each thread's own registers. It ends
/// at `ends`, or with the loops.
void storeOutput(TileKernel &kernel, unsigned output, Val value,
                 const Coord &at, const Coord *ends = nullptr);

/// Takes the outputs of a warp's chunks by their routes. Narrow ones go through
/// the warp's own buffers in shared memory, from where TMA, or the warp row by
/// row, writes them out.
struct Outlet {
  const WarpTile &tile;
  const ChunkLayout &layout;
  /// The byte at which the buffers of the first warp start.
  int64_t offset;
  /// The tiles that the warp has stored before this one.
  Val tilesDone;

  void store(const Coord &origin, Val number, ArrayRef<Val> outputs) const;

  /// Waits until TMA has read the buffers. It must precede the warp's exit.
  void drain() const;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_OUTLET_H
