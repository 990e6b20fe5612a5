//===- Scatter.h - Updates of a table, in order -----------------*- C++ -*-===//
//
// Each element of the table belongs to one thread, which makes its updates in
// the order of K. So there are no atomics, and equal indices are no race.
//
// Threads share the columns. Where the indices name whole rows, those are dealt
// out too, by a hash, to workers.k *owners*, each of which reads all indices.
// In a table that starts afresh, the owners take rows in turn, and each first
// writes all of its own.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_SCATTER_SCATTER_H
#define BMM_PASSES_FAMILIES_SCATTER_SCATTER_H

#include "passes/lower/cpu/HostFunction.h"
#include "passes/lower/gpu/Gpu.h"

namespace mlir::bmm {

/// Whether each thread loads one update, as in the write to a cache.
inline bool writesOnce(const Schedule &schedule) {
  return schedule.tile.k * schedule.workers.volume() == 1;
}

/// Such a block is as large as those of `stream`, which it can then join.
inline int64_t countScatterThreads(const Schedule &schedule) {
  return writesOnce(schedule) ? 256 : 128;
}

/// Whether an owner is a block. It adds up its rows in registers, or makes only
/// the last update of each.
inline bool ownsByBlock(const Schedule &schedule) {
  return schedule.workers.m > 1;
}

/// Else on a GPU it may be a warp, whose lanes share a long row or each make an
/// update of their own. Or it is a thread, which loads tile.k updates at once.
inline bool lanesShareRows(const Schedule &schedule) {
  return schedule.workers.k > 1 && schedule.tile.k == 1;
}
inline bool lanesShareUpdates(const Schedule &schedule) {
  return schedule.tile.k == kWarpSize;
}
inline bool ownsByWarp(const Schedule &schedule) {
  return lanesShareRows(schedule) || lanesShareUpdates(schedule);
}

inline int64_t countRunsOfOwner(const Schedule &schedule) {
  return lanesShareRows(schedule) ? kWarpSize / schedule.tile.m : 1;
}

/// If the table starts afresh, an owner writes so many rows at once.
inline int64_t countRowsOfTurn(const Schedule &schedule) {
  return ownsByWarp(schedule) ? kWarpSize / countRunsOfOwner(schedule) : 1;
}

/// Neighbouring rows may all have many updates. So the warps of a block then
/// share the updates of all that they have written, by the last bits of a row.
inline int64_t countSharers(const Schedule &schedule) {
  int64_t warps = countScatterThreads(schedule) / kWarpSize;
  return std::min(countRowsOfTurn(schedule), schedule.workers.k) >= warps
             ? warps
             : 1;
}

/// The shared memory of a block that adds.
struct RowSumLayout {
  static constexpr int64_t kWarps = 8, kListLength = 256, kMarks = 1024;
  /// For each warp a count, and a list of pairs of words; then a byte for each
  /// mark.
  static constexpr int64_t kLists = 8 * kWarps,
                           kMarksStart = kLists + 16 * kWarps * kListLength,
                           kBytes = kMarksStart + kMarks;
};

/// And of one that does not: a place along K for each of so many rows.
struct LastWriteLayout {
  static constexpr int64_t kWarps = 16, kRows = 4096, kBytes = 8 * kRows;
};

inline bool sumsRows(const Schedule &schedule) {
  return schedule.workers.m == RowSumLayout::kWarps;
}

void emitRowSums(Kernel &kernel);
void emitLastWrites(Kernel &kernel);
void emitGpuScatter(Kernel &kernel, Val firstBlock);
void emitHostScatter(Kernel &kernel, const HostCall &call);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_SCATTER_SCATTER_H
