//===- Groups.cpp - Where groups and their tiles start --------------------===//

#include "passes/lower/Memory.h"
#include "passes/lower/tile/Translator.h"

namespace mlir::bmm::tile {

/// The combination of the values of all lanes before this one, or else 0.
static Val combineEarlier(Gpu &gpu, Combiner combiner, Val value) {
  Emitter &e = gpu.e;
  auto fromBefore = [&](int64_t distance) {
    Val other =
        e.emit<NVVM::ShflOp>(e.getI32Type(), e.i32(-1), value, e.i32(distance),
                             e.i32(0), NVVM::ShflKind::up, UnitAttr());
    return select(gpu.lane > distance - 1, other, 0);
  };
  for (int64_t distance = 1; distance < kWarpSize; distance *= 2)
    value = combine(combiner, value, fromBefore(distance));
  return fromBefore(1);
}

/// Each lane takes adjacent groups, so that all loads are in flight at once.
void Translator::lower(CutOp op) {
  const View &view = getView(op.getEnds());
  SharedTile table = getTile(op.getTable());
  int64_t rows = table.type.countLines(),
          each = llvm::divideCeilSigned(rows, kWarpSize);
  Val size = get(op.getSize()), groups = view.loops.size(Axis::M),
      first = gpu.lane * each, zero = e.i32(0);

  // A row starts where the group before it ends.
  Vals starts;
  Val latest = zero;
  for (int64_t i = 0; i < each; ++i) {
    Val row = first + i;
    Val before = combine(Combiner::Max, row - 1, zero).to(groups.getType());
    Val end = loadRun(view.loops, view.operand, view.at(before, before.like(0)),
                      Axis::N, 1)[0];
    end = select(row > 0, select(before < groups, min(end, size), size), 0);
    starts.push_back(latest = combine(Combiner::Max, latest, end));
  }
  Val previous = combineEarlier(gpu, Combiner::Max, latest), count = zero;
  Vals counts;
  for (Val &start : starts) {
    start = combine(Combiner::Max, start, previous);
    counts.push_back(count = count + ceilDiv(start - previous, op.getEvery()));
    previous = start;
  }
  Val earlier = combineEarlier(gpu, Combiner::Add, count);
  for (int64_t i = 0; i < each; ++i)
    e.when(first + i < rows, [&] {
      store(table.at(first, zero, i, 0), starts[i]);
      store(table.at(first, zero, i, 1), earlier + counts[i]);
    });
}

} // namespace mlir::bmm::tile
