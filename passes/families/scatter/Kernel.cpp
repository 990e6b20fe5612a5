//===- Kernel.cpp - Updates of a table, in order --------------------------===//

#include "passes/families/scatter/Scatter.h"

#include "passes/lower/Evaluator.h"
#include "passes/lower/Memory.h"
#include "passes/lower/gpu/Gpu.h"

#include <deque>

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// The update of one run. Nothing is stored until it is committed.
class Update {
public:
  Update(Kernel &kernel, const Coord &at, int64_t width)
      : kernel(kernel), op(*kernel.op.getBody()->getOps<UpdateOp>().begin()),
        evaluator({&kernel, at, Axis::N}, loadInputs(kernel, at, width), width),
        run(evaluator.locate(op, kernel.outputs[0])),
        inside(along(at, Axis::K) < kernel.size(Axis::K)) {}

  /// The same for updates of one row, and seldom for others.
  Val getRow() const { return run.offsets[0].to(kernel.e.getI32Type()); }

  Val belongsTo(Val owner) const {
    constexpr auto kGolden = int32_t(0x9e3779b1);
    int64_t owners = kernel.schedule.workers.k;
    Val hash = getRow() * kGolden;
    return inside &
           equal((hash >> (32 - llvm::Log2_64(owners))) & (owners - 1), owner);
  }

  Val compute() { return evaluator.getStored(op.getValue()); }

  void commit(Val value) const {
    if (!op.getSkip())
      run.check();
    kernel.e.when(inside, [&] { run.store(value, op.getAdd()); });
  }

private:
  static Vals loadInputs(Kernel &kernel, const Coord &at, int64_t width) {
    return llvm::map_to_vector(kernel.inputs, [&](const Operand &input) {
      return loadRun(kernel, input, at, Axis::N, width, /*insideK=*/false);
    });
  }

  Kernel &kernel;
  mutable UpdateOp op;
  Evaluator evaluator;
  TableRun run;
  Val inside;
};
} // namespace

static void update(Kernel &kernel, const Coord &at) {
  Update step(kernel, at, kernel.schedule.tile.n);
  step.commit(step.compute());
}

/// Where stretch `number` starts, if rows are cut into stretches of `length`.
static Coord locateStretch(Kernel &kernel, Val number, int64_t length) {
  Val m = kernel.size(Axis::M), columns = ceilDiv(kernel.size(Axis::N), length),
      row = number / columns;
  return kernel.locate(row / m, row % m, number % columns * length);
}

static Val countStretches(Kernel &kernel, int64_t length) {
  return kernel.countBatches() * kernel.size(Axis::M) *
         ceilDiv(kernel.size(Axis::N), length);
}

/// A thread has one run. It loads tile.k updates before it makes any.
static void walkColumn(Kernel &kernel, Val thread) {
  const MNK &tile = kernel.schedule.tile;
  kernel.e.when(thread < countStretches(kernel, tile.n), [&] {
    Coord origin = locateStretch(kernel, thread, tile.n);
    kernel.e.loop(0, kernel.size(Axis::K), tile.k, [&](Val k) {
      std::deque<Update> steps;
      Vals values;
      for (int64_t i = 0; i < tile.k; ++i)
        values.push_back(
            steps.emplace_back(kernel, origin.moved(Axis::K, k + i), tile.n)
                .compute());
      for (auto [step, value] : llvm::zip(steps, values))
        step.commit(value);
    });
  });
}

/// The `value` of `lane`, in all lanes.
static Val fromLane(Val value, Val lane) {
  Emitter &e = value.emitter();
  if (value.getType().isInteger(32))
    return e.emit<NVVM::ShflOp>(e.getI32Type(), e.i32(-1), value, lane,
                                e.i32(31), NVVM::ShflKind::idx, UnitAttr());
  return e.emit<LLVM::BitcastOp>(
      value.getType(),
      concat({fromLane(value.to(e.getI32Type()), lane),
              fromLane((value >> 32).to(e.getI32Type()), lane)}));
}

static Val vote(Val condition) {
  Emitter &e = condition.emitter();
  return e.emit<NVVM::VoteSyncOp>(e.getI32Type(), e.i32(-1), condition,
                                  NVVM::VoteSyncKind::ballot);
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
    if (countRunsOfOwner(kernel.schedule) > 1)
      return e.loop(0, count, 1, [&](Val place) {
        update(kernel, origin.moved(Axis::N, gpu.lane * tile.n)
                           .moved(Axis::K, fromLane(queued, place)));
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
  int64_t owners = kernel.schedule.workers.k,
          length = countRunsOfOwner(kernel.schedule) * kernel.schedule.tile.n;
  Val stretch = warp / owners;
  kernel.e.when(stretch < countStretches(kernel, length), [&] {
    Owner(kernel, gpu, locateStretch(kernel, stretch, length),
          (warp % owners).to(kernel.e.getI32Type()))
        .run();
  });
}

void bmm::emitGpuScatter(Kernel &kernel) {
  Gpu gpu(kernel, {kScatterThreads, 1, 1, false}, kernel.e.getI64Type());
  gpu.awaitPredecessor();
  Type index = kernel.op.getIndexType();
  Val thread = gpu.cluster * kScatterThreads + gpu.thread;
  if (kernel.schedule.workers.k == 1)
    walkColumn(kernel, thread.to(index));
  else
    pickRows(kernel, gpu, (thread / kWarpSize).to(index));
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
