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

  Val belongsTo(Val owner) const {
    constexpr auto kGolden = int32_t(0x9e3779b1);
    int64_t owners = kernel.schedule.workers.k;
    Val hash = run.offsets[0].to(kernel.e.getI32Type()) * kGolden;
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

/// A warp is an owner. Its lanes look at an index each, and then make the
/// updates that are theirs together.
static void pickRows(Kernel &kernel, Gpu &gpu, Val warp) {
  Emitter &e = kernel.e;
  int64_t owners = kernel.schedule.workers.k, run = kernel.schedule.tile.n;
  Val stretch = warp / owners, owner = (warp % owners).to(e.getI32Type());
  e.when(stretch < countStretches(kernel, kWarpSize * run), [&] {
    Coord origin = locateStretch(kernel, stretch, kWarpSize * run);
    e.loop(0, kernel.size(Axis::K), 2 * kWarpSize, [&](Val k) {
      auto vote = [&](int64_t first) {
        Val own = Update(kernel, origin.moved(Axis::K, k + first + gpu.lane), 1)
                      .belongsTo(owner);
        return e.emit<NVVM::VoteSyncOp>(e.getI32Type(), e.i32(-1), own,
                                        NVVM::VoteSyncKind::ballot);
      };
      Val due = e.emit<LLVM::BitcastOp>(e.getI64Type(),
                                        concat({vote(0), vote(kWarpSize)}));
      e.loop(
          0, e.emit<math::CtPopOp>(due).to(e.getI32Type()), 1, Carried(due),
          [&](Val) {
            Val next = e.emit<math::CountTrailingZerosOp>(due).to(k.getType());
            update(
                kernel,
                origin.moved(Axis::N, gpu.lane * run).moved(Axis::K, k + next));
            due = due & (due - 1);
          });
    });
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
