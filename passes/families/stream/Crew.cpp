//===- Crew.cpp - The threads that share a cell ---------------------------===//

#include "passes/families/stream/Crew.h"

#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

CellCrew::CellCrew(Kernel &kernel, Gpu &gpu, const StreamLayout &layout)
    : depth(kernel.schedule.tile.k / kernel.schedule.workers.k), gpu(gpu),
      e(gpu.e), layout(layout), workers(kernel.schedule.workers) {
  cell =
      gpu.thread / (workers.n * workers.k) * workers.n + gpu.thread % workers.n;
  lane = gpu.thread / workers.n % workers.k;
  for (const Operand &factor : kernel.factors)
    run = std::max(run, getPieceWidth(kernel, factor, Axis::K, depth));
}

Val CellCrew::getSlot(Val shared, Term group, Term sum, ArrayRef<Val> sums) {
  // Adjacent threads have adjacent slots.
  Val slot = (cell / workers.n * layout.laneGroups + group) * sums.size() + sum;
  return advance(shared, slot * workers.n + cell % workers.n,
                 sums[0].getType());
}

void CellCrew::publish(Combiner combiner, Vals &sums, Val shared) {
  for (Val &sum : sums)
    sum = combineLanes(combiner, sum, (layout.lanesPerWarp - 1) * workers.n);
  if (layout.laneGroups == 1)
    return;
  e.when(equal(lane % layout.lanesPerWarp, 0), [&] {
    for (auto [index, sum] : llvm::enumerate(sums))
      store(getSlot(shared, lane / layout.lanesPerWarp, index, sums), sum);
  });
  gpu.syncBlock();
}

Val CellCrew::addGroups(Combiner combiner, Val shared, Term sum,
                        ArrayRef<Val> sums) {
  Vals parts;
  for (int64_t group = 0; group < layout.laneGroups; ++group)
    parts.push_back(load(getSlot(shared, group, sum, sums), sums[0].getType()));
  return combineAll(combiner, parts);
}

Vals CellCrew::spread(Combiner combiner, Vals sums, Val shared) {
  publish(combiner, sums, shared);
  if (layout.laneGroups > 1)
    for (auto [index, sum] : llvm::enumerate(sums))
      sum = addGroups(combiner, shared, index, sums);
  return sums;
}

Vals CellCrew::collect(Combiner combiner, Vals sums, Val shared) {
  if (layout.lanesPerWarp == kWarpSize && sums.size() > 2 &&
      std::ssize(sums) <= kWarpSize)
    return collectInParallel(combiner, sums, shared);
  publish(combiner, sums, shared);
  if (layout.laneGroups > 1)
    e.when(equal(lane, 0), Carried(sums), [&] {
      for (auto [index, sum] : llvm::enumerate(sums))
        sum = addGroups(combiner, shared, index, sums);
    });
  return sums;
}

/// Each lane of a warp finishes one sum.
Vals CellCrew::collectInParallel(Combiner combiner, Vals sums, Val shared) {
  int64_t count = std::ssize(sums);
  Val total = dealToLanes(combiner, sums);
  auto fetchAll = [&] {
    for (auto [index, sum] : llvm::enumerate(sums))
      sum = fromLane(total, e.i32(int64_t(index)));
  };
  if (layout.laneGroups == 1) {
    fetchAll();
    return sums;
  }
  e.when(gpu.lane < count, [&] {
    store(getSlot(shared, lane / kWarpSize, gpu.lane, sums), total);
  });
  gpu.syncBlock();
  e.when(lane < kWarpSize, Carried(sums), [&] {
    total = addGroups(combiner, shared, min(lane, count - 1), sums);
    fetchAll();
  });
  return sums;
}
