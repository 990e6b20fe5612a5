//===- TileOrder.h - Which block sums what, and when ------------*- C++ -*-===//
//
// Tiles are numbered in bands of rows, column by column, so that those in
// flight at one time share their operands in L2. Cluster c of G takes the
// *jobs* c, c + G, c + 2G, ..., and a job is a tile.
//
// Under stream_k the last wave and the whole one before it are instead cut into
// G equal stretches of steps along K. A cluster works through its stretch
// backwards, so it first begins the tile that the next cluster will finish
// last:
//
//     tiles      |-----------|-----------|-----------|-----------|
//     clusters   |-------0-------|-------1-------|-------2-------|
//     order           2nd     1st   2nd     1st   2nd     1st
//
// Groups of rows or columns are matrices of different sizes, each of which
// starts with a new tile. Groups of a sum give their tiles different steps.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_TILED_TILEORDER_H
#define BMM_PASSES_FAMILIES_TILED_TILEORDER_H

#include "passes/families/tiled/GroupTable.h"

namespace mlir::bmm {

struct Job {
  /// Where this block's part of the tile, and of K, begins.
  Coord origin;
  Val steps;
  /// Under stream_k: whether the cluster before has begun the tile, and whether
  /// the one after will finish it.
  Val resumes, suspends;
  /// With groups: where the job's begins and ends along the cut.
  Vals bounds;
};

/// While the result lives, the loop that groups divide ends with `bounds`.
llvm::SaveAndRestore<Vals> confine(TileKernel &kernel, ArrayRef<Val> bounds);

class TileOrder {
public:
  explicit TileOrder(TileKernel &kernel);

  /// For all warps, before the first job. If `mustStep`, a sum over nothing
  /// takes steps that lie outside K, or before its group, and groups of a sum
  /// end with a whole step.
  void findGroups(const Footprint &footprint, bool mustStep);

  /// This cluster's jobs have the numbers below this.
  Val end;

  Job getJob(Val number);

private:
  Coord locate(Val tile, Val rowCount, Val columnCount);
  Job getGroupedJob(Val number);
  Job getJobOfSum(Val number);
  void shareLastTiles();

  TileKernel &kernel;
  Val rows, columns, steps;
  std::optional<GroupTable> groups;
  bool alwaysSteps = false;
  /// Under stream_k: the tiles that are not shared, and the stretch of this
  /// cluster, as its first and last tile and the steps that it has in those.
  Val whole, firstTile, firstStep, lastTile, endStep;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_TILEORDER_H
