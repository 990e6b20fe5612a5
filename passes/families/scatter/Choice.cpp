//===- Choice.cpp - The one schedule of a scatter -------------------------===//

#include "passes/families/scatter/Choice.h"

#include "passes/families/scatter/Scatter.h"

using namespace mlir;
using namespace mlir::bmm;

constexpr int64_t kMostOwners = 1024;

bool bmm::roundsOnce(const KernelTraits &traits) {
  const Updates &updates = *traits.updates;
  return updates.ofList && updates.adds && updates.afresh &&
         isHalf(updates.afresh.getType());
}

static int64_t countBlocks(int64_t wanted) {
  return int64_t(llvm::bit_floor(uint64_t(std::min(wanted, kMostOwners))));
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
  schedule.workers = {
      RowSumLayout::kWarps, 1,
      countBlocks((work.k > 8192 && work.n >= kWarpSize ? 2 : 4) *
                  target.cores)};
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
/// and there must be enough of them to keep that busy.
static Schedule shareTable(const Workload &work, const Target &target,
                           int64_t run, bool isShort) {
  constexpr int64_t kWarpsPerCore = 16, kLeastTurns = 4;
  Schedule schedule = shareUpdates(work, target, run, isShort);
  int64_t &owners = schedule.workers.k;
  bool alongRows = isShort || work.outputs[0].unit != Axis::N;
  if (!ownsByWarp(schedule) || alongRows)
    schedule.tile.k = alongRows ? kWarpSize : 4;
  int64_t warps = alongRows ? work.countTiles(1, run)
                            : ceilDiv(work.countTiles(1, run), kWarpSize);
  while (owners < kMostOwners &&
         owners * warps < kWarpsPerCore * target.cores &&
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
        work.tableRows <= blocks * LastWriteLayout::kRows)
      return {
          Family::Scatter, {1, run, 8}, {LastWriteLayout::kWarps, 1, blocks}};
    if (updates.afresh ? roundsOnce(work) ||
                             ((table.unit == Axis::N || work.n == 1) &&
                              Updates::suitRows(work.tableRows, work.n, work.k))
                       : updates.adds && work.n >= kWarpSize)
      return sumRows(work, target, run);
  }
  return updates.afresh ? shareTable(work, target, run, isShort)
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
