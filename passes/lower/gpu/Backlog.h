//===- Backlog.h - Outputs that leave during the next tile ------*- C++ -*-===//
//
// Warpgroups that share a tile finish it together, and the tensor cores idle
// while they store it. But 16-bit outputs take half the registers of their
// sums, and so can wait beside the next tile's:
//
//     tensor cores   |-0-|-1-|-2-|-3-|-4-| |-0-|-1-|-2-|-3-|-4-|
//     epilogue                            #                     #
//     chunks stored                         0   1   2   3        0123
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_GPU_BACKLOG_H
#define BMM_PASSES_LOWER_GPU_BACKLOG_H

#include "passes/lower/gpu/WarpTile.h"

namespace mlir::bmm {

class Backlog {
public:
  /// The state that a loop over tiles carries: at first, and after each tile.
  static Vals getEmpty(Kernel &kernel, const FragmentLayout &layout);
  static Vals get(const Coord &origin, Epilogue &epilogue, ArrayRef<Val> sums);

  Backlog(Kernel &kernel, const FragmentLayout &layout, ArrayRef<Val> state);

  /// Stores the chunk that is due in `step`, and in the last step all the rest.
  void storeDue(Sink &sink, Val step, Val steps);
  void storeAll(Sink &sink);

private:
  void store(Sink &sink, Val first, Val end);

  Kernel &kernel;
  const FragmentLayout &layout;
  Val waits;
  Coord origin;
  /// By chunk, then by output.
  Vals runs;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_BACKLOG_H
