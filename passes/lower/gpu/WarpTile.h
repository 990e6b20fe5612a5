//===- WarpTile.h - A warp's sums on tensor cores ---------------*- C++ -*-===//
//
// mma.sync and wgmma both leave a warp's sums in blocks of 16 x 8. Lane L holds
// two runs of each:
//
//            column 2 (L % 4)
//     row L / 4       ##
//     row L / 4 + 8   ##
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_GPU_WARPTILE_H
#define BMM_PASSES_LOWER_GPU_WARPTILE_H

#include "passes/lower/Epilogue.h"
#include "passes/lower/gpu/Gpu.h"

namespace mlir::bmm {

/// `strips` strips of 16 x `columns` sums, `stripPitch` rows apart. A thread's
/// sums are ordered by strip, then by block, then by run.
struct WarpTile {
  WarpTile(Gpu &gpu, const ChunkLayout &chunks, Val row, Val column,
           int64_t strips, int64_t stripPitch, int64_t columns);

  const ChunkLayout &chunks;
  /// Where the first strip begins in the block's tile.
  Val row, column;
  FragmentLayout layout;
};

/// Sends 16-bit outputs through the warp's own buffers in shared memory, from
/// where TMA, or the warp row by row, writes them out.
class StagingSink : public Sink {
public:
  /// `tilesDone` counts the tiles that the warp has stored before this one.
  StagingSink(Gpu &gpu, const WarpTile &tile, Val staging, Val tilesDone);

  void store(const Coord &origin, Val chunk, ArrayRef<Vals> outputs) override;

  /// Waits until TMA has read the buffers. It must precede the warp's exit.
  static void drain(Gpu &gpu, const ChunkLayout &chunks);

private:
  Val getAddress(Val buffer, Val row, Val column) const;
  void stage(Val buffer, ArrayRef<Val> runs);
  void copyOut(Val buffer, const Operand &output, const Coord &corner);

  Gpu &gpu;
  const WarpTile &tile;
  Val buffers, tilesDone;
};

/// The coordinates of `at` in the tensor map of `operand`.
SmallVector<Value> getBoxCoordinates(const Operand &operand, const Coord &at,
                                     Axis inner, Axis outer);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_WARPTILE_H
