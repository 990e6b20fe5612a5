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

#ifndef BMM_PASSES_FAMILIES_WGMMA_BACKLOG_H
#define BMM_PASSES_FAMILIES_WGMMA_BACKLOG_H

#include "passes/families/tiled/Outlet.h"
#include "passes/families/tiled/TileOrder.h"

namespace mlir::bmm {

/// A loop over tiles carries all of its members.
struct Backlog {
  /// One with nothing in it.
  explicit Backlog(const WarpTile &tile);

  void hold(const Job &job, ArrayRef<Val> tileOutputs);

  /// Stores the chunk that is due in `step`, and in the last step all the rest.
  void storeDue(const Outlet &outlet, Val step, Val steps) const;
  void storeAll(const Outlet &outlet) const;

  Val waits;
  Coord origin;
  Vals bounds, outputs;

private:
  void store(const Outlet &outlet, Term first, Val end) const;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_WGMMA_BACKLOG_H
