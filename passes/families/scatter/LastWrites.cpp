//===- LastWrites.cpp - Many updates that replace short rows --------------===//
//
// A block owns a range of the table's rows. Its threads share the indices, and
// note for each row the highest place along K that names it; a maximum is the
// same in any order. Then they make just those updates.
//
//===----------------------------------------------------------------------===//

#include "passes/families/scatter/Scatter.h"
#include "passes/families/scatter/Update.h"
#include "passes/lower/gpu/Gpu.h"

#include <deque>

using namespace mlir;
using namespace mlir::bmm;

namespace {
class LastWrites : LastWriteLayout {
public:
  explicit LastWrites(Kernel &kernel)
      : kernel(kernel), e(kernel.e), index(kernel.op.getIndexType()),
        gpu(kernel, {kThreads, 1, 1, true}, index), tile(kernel.schedule.tile),
        thread(gpu.thread.to(index)) {}

  void emit() {
    gpu.awaitPredecessor();
    // The first block checks the indices, even if there are no rows.
    Val size = countRows(kernel.outputs[0]),
        share = size / kernel.schedule.workers.k + 1,
        begin = gpu.cluster * share, end = min(begin + share, size + 1);
    e.loop(begin, end, kRows, [&](Val first) {
      Val rows = min(end - first, kRows);
      e.loop(thread, rows, kThreads,
             [&](Val row) { store(getSlot(row), kernel.index(-1)); });
      gpu.syncBlock();
      findLast(first, rows);
      gpu.syncBlock();
      write(first, min(rows, size - first));
      gpu.syncBlock();
    });
  }

private:
  static constexpr int64_t kThreads = kWarps * kWarpSize;

  Val getSlot(Val row) const { return advance(gpu.shared, row, index); }

  void findLast(Val first, Val rows) {
    Coord origin = locateStretch(kernel, kernel.index(0), 1);
    e.loop(thread, kernel.size(Axis::K), tile.k * kThreads, [&](Val k) {
      std::deque<Update> updates;
      for (int64_t i = 0; i < tile.k; ++i)
        updates.emplace_back(kernel, origin.moved(Axis::K, k + i * kThreads),
                             1);
      for (auto [i, update] : llvm::enumerate(updates)) {
        Val row = update.getIndex() - first, place = k + i * kThreads;
        e.when((row > -1) & (row < rows), [&] {
          LLVM::AtomicRMWOp::create(e, LLVM::AtomicBinOp::max, getSlot(row),
                                    place, LLVM::AtomicOrdering::monotonic);
        });
      }
      e.when(equal(first, 0), [&] {
        for (const Update &update : updates)
          update.check();
      });
    });
  }

  void write(Val first, Val rows) {
    Val stretches = countStretches(kernel, tile.n);
    e.loop(thread, rows * stretches, kThreads, [&](Val item) {
      Val row = item / stretches, k = load(getSlot(row), index);
      Coord at = locateStretch(kernel, item % stretches, tile.n);
      e.when(k > -1, [&] {
        Update last(kernel, at.moved(Axis::K, k), tile.n);
        last.commit(last.compute());
      });
      if (kernel.traits.updates->afresh)
        e.when(k < 0, [&] { writeBackground(kernel, at, first + row); });
    });
  }

  Kernel &kernel;
  Emitter &e;
  Type index;
  Gpu gpu;
  const MNK &tile;
  Val thread;
};
} // namespace

void bmm::emitLastWrites(Kernel &kernel) { LastWrites(kernel).emit(); }
