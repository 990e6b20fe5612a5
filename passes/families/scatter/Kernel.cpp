//===- Kernel.cpp - Updates of a table, in order --------------------------===//

#include "passes/families/scatter/Scatter.h"

#include "passes/families/scatter/Update.h"
#include "passes/lower/gpu/Gpu.h"

#include <deque>

using namespace mlir;
using namespace mlir::bmm;

static void update(Kernel &kernel, const Coord &at) {
  Update step(kernel, at, kernel.schedule.tile.n);
  step.commit(step.compute());
}

/// Writes a run of the row `first`, and of one in each later turn of its owner.
static void startAfresh(Kernel &kernel, const Coord &at, Val first) {
  constexpr int64_t kUnrolled = 8;
  int64_t step = kernel.schedule.workers.k * countRowsOfTurn(kernel.schedule);
  Val rows = countRows(kernel.outputs[0]);
  kernel.e.loop(first, rows, kUnrolled * step, [&](Val start) {
    for (int64_t turn = 0; turn < kUnrolled; ++turn) {
      Val row = start + turn * step;
      writeBackground(kernel, at, select(row < rows, row, start));
    }
  });
}

/// A thread has one run. It loads tile.k updates before it makes any.
static void walkColumn(Kernel &kernel, Val thread) {
  const MNK &tile = kernel.schedule.tile;
  Emitter &e = kernel.e;
  int64_t owners = kernel.schedule.workers.k;
  Val runs = countStretches(kernel, tile.n);
  e.when(thread < runs * owners, [&] {
    Val owner = owners > 1 ? thread / runs : kernel.index(0);
    Coord origin = locateStretch(kernel, thread - owner * runs, tile.n);
    if (kernel.traits.updates->afresh)
      startAfresh(kernel, origin, owner);
    e.loop(0, kernel.size(Axis::K), tile.k, [&](Val k) {
      std::deque<Update> steps;
      Vals values;
      for (int64_t i = 0; i < tile.k; ++i)
        values.push_back(
            steps.emplace_back(kernel, origin.moved(Axis::K, k + i), tile.n)
                .compute());
      for (auto [step, value] : llvm::zip(steps, values))
        if (owners == 1)
          step.commit(value);
        else
          e.when(step.belongsTo(owner.to(e.getI32Type())),
                 [&] { step.commit(value); });
    });
  });
}

/// Calls `visit` with the place of each bit of `mask`, from the lowest on.
static void forEachBit(Val mask, Val &first, Val &second,
                       function_ref<void(Val)> visit) {
  Emitter &e = mask.emitter();
  e.loop(0, e.emit<math::CtPopOp>(mask), 1, Carried(mask, first, second),
         [&](Val) {
           visit(e.emit<math::CountTrailingZerosOp>(mask));
           mask = mask & (mask - 1);
         });
}

namespace {
/// A warp that owns some rows of a stretch. Its lanes look at an index each,
/// and queue the updates that are the warp's, one in each lane.
class Owner {
public:
  Owner(Kernel &kernel, Gpu &gpu, const Coord &origin, Val number)
      : kernel(kernel), e(kernel.e), gpu(gpu), origin(origin), number(number),
        count(e.i32(0)), queued(kernel.index(0)) {}

  void run() {
    constexpr int64_t kLooks = 8;
    e.loop(0, kernel.size(Axis::K), kLooks * kWarpSize, Carried(count, queued),
           [&](Val k) {
             Vals own;
             for (int64_t i = 0; i < kLooks; ++i)
               own.push_back(
                   at(k + i * kWarpSize + gpu.lane, 1).belongsTo(number));
             Val found = e.i32(0);
             for (auto [i, each] : llvm::enumerate(own))
               found = select(equal(gpu.lane, e.i32(i)), vote(each), found);
             forEachBit(vote(equal(found, e.i32(0)) ^ 1), count, queued,
                        [&](Val look) {
                          enqueue(fromLane(found, look), k + look * kWarpSize);
                        });
           });
    flush();
  }

private:
  Update at(Val k, int64_t width) const {
    return {kernel, origin.moved(Axis::K, k), width};
  }

  void enqueue(Val lanes, Val k) {
    Val isFull = count + e.emit<math::CtPopOp>(lanes) > kWarpSize;
    e.when(isFull, [&] { flush(); });
    count = select(isFull, e.i32(0), count);
    forEachBit(lanes, count, queued, [&](Val lane) {
      queued = select(equal(gpu.lane, count), k + lane, queued);
      count = count + 1;
    });
  }

  void flush() {
    const MNK &tile = kernel.schedule.tile;
    if (lanesShareRows(kernel.schedule))
      return e.loop(0, count, 1, [&](Val place) {
        Coord at = origin.moved(Axis::N, gpu.lane * tile.n)
                       .moved(Axis::K, fromLane(queued, place));
        e.when(gpu.lane < countRunsOfOwner(kernel.schedule),
               [&] { update(kernel, at); });
      });

    // Each lane makes an update, after the lanes before it that have its row.
    Update own = at(queued, tile.n);
    Val value = own.compute(), row = own.getRow(), turn = e.i32(0);
    e.loop(0, count, 1, Carried(turn), [&](Val place) {
      turn = select((place < gpu.lane) & equal(fromLane(row, place), row),
                    turn + 1, turn);
    });
    turn = select(gpu.lane < count, turn, -1);
    // No more turns are needed than one, and one for each lane that waits.
    e.loop(0, e.emit<math::CtPopOp>(vote(turn > 0)) + 1, 1, [&](Val now) {
      e.when(equal(turn, now), [&] { own.commit(value); });
      gpu.syncWarp();
    });
  }

  Kernel &kernel;
  Emitter &e;
  Gpu &gpu;
  Coord origin;
  /// Lanes below `count` have `queued` an update.
  Val number, count, queued;
};
} // namespace

static void pickRows(Kernel &kernel, Gpu &gpu, Val warp) {
  const Schedule &schedule = kernel.schedule;
  int64_t owners = schedule.workers.k, runs = countRunsOfOwner(schedule),
          length = runs * schedule.tile.n;
  Val stretch = warp / owners, owner = warp % owners;
  kernel.e.when(stretch < countStretches(kernel, length), [&] {
    Coord origin = locateStretch(kernel, stretch, length);
    if (kernel.traits.updates->afresh) {
      Val lane = gpu.lane.to(warp.getType());
      startAfresh(kernel, origin.moved(Axis::N, lane % runs * schedule.tile.n),
                  owner * countRowsOfTurn(schedule) + lane / runs);
      countSharers(schedule) > 1 ? gpu.syncBlock() : gpu.syncWarp();
    }
    Owner(kernel, gpu, origin, owner.to(kernel.e.getI32Type())).run();
  });
}

void bmm::emitGpuScatter(Kernel &kernel, Val firstBlock) {
  if (ownsByBlock(kernel.schedule))
    return sumsRows(kernel.schedule) ? emitRowSums(kernel)
                                     : emitLastWrites(kernel);
  int64_t threads = countScatterThreads(kernel.schedule);
  Gpu gpu(kernel, {threads, 1, 1, false}, kernel.e.getI64Type());
  gpu.awaitPredecessor();
  Type index = kernel.op.getIndexType();
  Val thread = (gpu.cluster - firstBlock) * threads + gpu.thread;
  if (ownsByWarp(kernel.schedule))
    pickRows(kernel, gpu, (thread / kWarpSize).to(index));
  else
    walkColumn(kernel, thread.to(index));
}

/// A block is an owner, of a stretch of block.n columns.
void bmm::emitHostScatter(Kernel &kernel, const HostCall &call) {
  Emitter &e = kernel.e;
  int64_t owners = kernel.schedule.workers.k, length = kernel.schedule.block.n;
  e.loop(call.begin, call.end, 1, [&](Val block) {
    Coord origin = locateStretch(kernel, block / owners, length);
    Val columns = min(kernel.size(Axis::N) - along(origin, Axis::N), length);
    e.loop(0, kernel.size(Axis::K), 1, [&](Val k) {
      Coord at = origin.moved(Axis::K, k);
      auto updateRow = [&] {
        e.loop(0, columns, kernel.schedule.tile.n,
               [&](Val n) { update(kernel, at.moved(Axis::N, n)); });
      };
      if (owners == 1)
        return updateRow();
      e.when(Update(kernel, at, 1).belongsTo(block % owners), updateRow);
    });
  });
}
