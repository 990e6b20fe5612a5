//===- Choice.cpp - The one schedule of a scatter -------------------------===//

#include "passes/families/scatter/Choice.h"

#include "passes/families/scatter/Scatter.h"

using namespace mlir;
using namespace mlir::bmm;

bool bmm::roundsOnce(const KernelTraits &traits) {
  const Updates &updates = *traits.updates;
  return updates.ofList && updates.adds && updates.afresh &&
         isHalf(updates.afresh.getType());
}

static int64_t countBlocks(int64_t wanted) {
  return int64_t(
      llvm::bit_floor(uint64_t(std::clamp<int64_t>(wanted, 1, kMostOwners))));
}

static Schedule sumRows(const Workload &work, const Target &target,
                        int64_t run) {
  while (run > 1 && run * kWarpSize >= 2 * work.n)
    run /= 2;
  Schedule schedule{Family::Scatter};
  // A warp looks for a row's updates once for all its runs.
  schedule.stages = std::clamp<int64_t>(work.n / (run * kWarpSize), 1, 4);
  schedule.tile = {1, run, schedule.stages > 2 ? 2 : 4};
  // Each block reads all indices.
  int64_t blocks = countBlocks((work.k > 8192 && work.n >= kWarpSize ? 2 : 4) *
                               target.cores),
          owners = countBlocks(std::min(blocks, 2 * work.tableRows - 1)),
          stretches = work.countTiles(1, schedule.stages * kWarpSize * run);
  schedule.workers = {
      RowSumLayout::kWarps,
      std::min(blocks / owners, ceilDiv(stretches, RowSumLayout::kWarps)),
      owners};
  return schedule;
}

/// An owner should have a few updates, and the GPU room for all owners.
static Schedule shareUpdates(const Workload &work, const Target &target,
                             int64_t run, bool isShort) {
  int64_t owners = 1,
          warps = work.countTiles(1, isShort ? run : kWarpSize * run);
  while (work.updates->ofRows && 16 * owners <= work.k && owners < 512 &&
         8 * owners * warps <= 64 * target.cores)
    owners *= 8;
  int64_t depth = owners > 1 ? (isShort ? kWarpSize : 1) : work.k > 1 ? 4 : 1;
  return {Family::Scatter, {1, run, depth}, {1, 1, owners}};
}

/// The owners write all of the table. So their lanes must follow its memory,
/// and there must be enough of them to keep that busy, though each reads all
/// indices.
static Schedule shareTable(const Workload &work, const Target &target,
                           int64_t run) {
  constexpr int64_t kLeastTurns = 4, kFewRows = 64, kMostReads = 1 << 22;
  int64_t runs = work.outputs[0].unit == Axis::N ? ceilDiv(work.n, run) : 1,
          columns = work.countTiles(1, run);
  bool alongRows = runs == 1 && (work.tableRows >= kFewRows ||
                                 columns < kWarpSize * target.cores);
  Schedule schedule = shareUpdates(work, target, run, runs == 1);
  int64_t &owners = schedule.workers.k, warps = columns;
  if (alongRows) {
    schedule.tile.k = kWarpSize;
  } else if (runs > 1 && work.updates->ofRows &&
             (owners > 1 || work.updates->ofList)) {
    schedule.tile.m =
        std::max<int64_t>(kWarpSize / llvm::PowerOf2Ceil(runs), 1);
    schedule.tile.k = 1;
    owners = std::max<int64_t>(owners, 2);
    warps = work.countTiles(1, countRunsOfOwner(schedule) * run);
  } else {
    schedule.tile.k = 4;
    warps = ceilDiv(columns, kWarpSize);
  }
  auto wantsMore = [&](int64_t all) {
    return all < (all * work.k < kMostReads ? 24 : 6) * target.cores;
  };
  while (owners < kMostOwners && wantsMore(owners * warps) &&
         owners * countRowsOfTurn(schedule) * kLeastTurns < work.tableRows)
    owners *= 2;
  return schedule;
}

Schedule bmm::chooseGpuScatter(const Workload &work, const Target &target) {
  const Updates &updates = *work.updates;
  const OperandTraits &table = work.outputs[0];
  int64_t run = updates.ofRows && table.unit == Axis::N ? table.vector : 1,
          blocks = countBlocks(target.cores);
  bool isShort = work.n < 4 * run;
  if (updates.ofList && (updates.afresh || work.k > 1024)) {
    if (!updates.adds && isShort &&
        (work.k > 1024 || work.batch * work.m == 1) &&
        work.tableRows <= blocks * LastWriteLayout::kRows)
      return {
          Family::Scatter, {1, run, 8}, {LastWriteLayout::kWarps, 1, blocks}};
    if (updates.afresh ? roundsOnce(work) ||
                             ((table.unit == Axis::N || work.n == 1) &&
                              Updates::suitRows(work.tableRows, work.n, work.k))
                       : updates.adds && work.n >= kWarpSize)
      return sumRows(work, target, run);
  }
  return updates.afresh ? shareTable(work, target, run)
                        : shareUpdates(work, target, run, isShort);
}

Schedule bmm::chooseHostScatter(const Workload &work, const Target &target) {
  bool rows = work.updates->ofRows,
       contiguous = work.outputs[0].unit == Axis::N;
  Schedule schedule{Family::Scatter};
  if (rows && contiguous && work.n > 2)
    schedule.tile.n = target.isa->vectorBytes / 4;
  schedule.block.n = contiguous ? 1024 : 1;
  if (rows && work.n >= 64 && work.n * work.k >= 4 * kElementsPerThread &&
      work.countTiles(1, schedule.block.n) < target.cores)
    schedule.workers.k = 16;
  return schedule;
}
