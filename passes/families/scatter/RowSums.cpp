//===- RowSums.cpp - Many updates that are added to rows ------------------===//
//
// A block owns every workers.k-th row of the table, with workers.n - 1 others
// that take other stretches of those. First each of its warps
// goes through an eighth of the indices, and lists the block's updates. Then
// the warps take turns at the rows' stretches: they add up a stretch's updates
// in their order, and write it once.
//
// A list that overflows is not used, and its eighth is read again. A row that
// no update has marked needs neither.
//
//===----------------------------------------------------------------------===//

#include "passes/families/scatter/Scatter.h"
#include "passes/families/scatter/Update.h"
#include "passes/lower/Memory.h"
#include "passes/lower/gpu/Gpu.h"

#include <deque>

using namespace mlir;
using namespace mlir::bmm;

namespace {
class RowSums : RowSumLayout {
public:
  explicit RowSums(Kernel &kernel)
      : kernel(kernel), e(kernel.e), index(kernel.op.getIndexType()),
        gpu(kernel, {kWarps * kWarpSize, 1, 1, true}, index),
        table(kernel.outputs[0]), tile(kernel.schedule.tile),
        owners(kernel.schedule.workers.k), runs(kernel.schedule.stages),
        owner(gpu.cluster % owners), lane(gpu.lane.to(index)),
        share(ceilDiv(kernel.size(Axis::K), kWarps * kSweep) * kSweep) {}

  void emit() {
    static_assert(kMarks == 4 * kWarps * kWarpSize);
    store(advance(gpu.shared, gpu.thread * 4 + kMarksStart), e.i32(0));
    gpu.syncBlock();
    gpu.awaitPredecessor();
    listUpdates();
    gpu.syncBlock();

    int64_t length = runs * kWarpSize * tile.n;
    Val stretches = countStretches(kernel, length),
        rows = (countRows(table) + (owners - 1) - owner) / owners;
    e.loop(gpu.cluster / owners * kWarps + gpu.warp.to(index), rows * stretches,
           kWarps * kernel.schedule.workers.n, [&](Val item) {
             write(item / stretches * owners + owner,
                   locateStretch(kernel, item % stretches, length)
                       .moved(Axis::N, lane * tile.n));
           });
  }

private:
  /// The indices that a warp loads at once.
  static constexpr int64_t kSweep = 4 * kWarpSize;

  Val getCount(Val list) const { return advance(gpu.shared, list * 4); }
  /// The update's place along K, and then its row.
  Val getEntry(Val list, Val place, int64_t word) const {
    return advance(advance(gpu.shared, kLists),
                   (list * kListLength + place) * 2 + word, index);
  }
  Val getMark(Val row) const {
    return advance(gpu.shared, row / owners % kMarks + kMarksStart);
  }
  Coord getStart(Val k) const {
    return locateStretch(kernel, kernel.index(0), 1).moved(Axis::K, k);
  }
  Coord getRun(const Coord &first, int64_t run) const {
    return first.moved(Axis::N, run * kWarpSize * tile.n);
  }
  Val countBits(Val mask) const { return e.emit<math::CtPopOp>(mask); }

  void listUpdates() {
    Val count = e.i32(0), first = gpu.warp.to(index) * share,
        lowerLanes = (e.i32(1) << gpu.lane) - 1;
    e.loop(first, min(first + share, kernel.size(Axis::K)), kSweep,
           Carried(count), [&](Val sweep) {
             std::deque<Update> updates;
             for (int64_t k = 0; k < kSweep; k += kWarpSize)
               updates.emplace_back(kernel, getStart(sweep + k + lane), 1);
             for (auto [number, update] : llvm::enumerate(updates)) {
               Val row = update.getIndex(),
                   isOwn = (row > -1) & equal(row % owners, owner),
                   mask = vote(isOwn),
                   place = count + countBits(mask & lowerLanes);
               e.when(isOwn,
                      [&] { store(getMark(row), e.i32(1).to(e.getI8Type())); });
               e.when(isOwn & (place < kListLength), [&] {
                 store(getEntry(gpu.warp, place, 0),
                       sweep + number * kWarpSize + lane);
                 store(getEntry(gpu.warp, place, 1), row);
               });
               count = min(count + countBits(mask), kListLength + 1);
             }
             e.when(equal(gpu.cluster, 0), [&] {
               for (const Update &update : updates)
                 update.check();
             });
           });
    e.when(equal(gpu.lane, 0), [&] { store(getCount(gpu.warp), count); });
  }

  /// Adds the updates whose `k` the lanes in `mask` have, tile.k at a time.
  void add(Vals &sums, const Coord &at, Val k, Val mask) {
    e.loop(0, countBits(mask), tile.k, Carried(sums, mask), [&](Val) {
      Vals present, values;
      Val source = e.i32(0);
      for (int64_t i = 0; i < tile.k; ++i) {
        present.push_back(unequal(mask, 0));
        source = select(present.back(),
                        e.emit<math::CountTrailingZerosOp>(mask), source);
        mask = mask & (mask - 1);
        Coord from = at.moved(Axis::K, fromLane(k, source));
        for (int64_t run = 0; run < runs; ++run)
          values.push_back(Update(kernel, getRun(from, run), tile.n).compute());
      }
      for (auto [number, value] : llvm::enumerate(values)) {
        Val &sum = sums[number % runs];
        Val wide = value.to(sum.getElementType());
        sum = select(present[number / runs],
                     kernel.traits.updates->adds ? sum + wide : wide, sum);
      }
    });
  }

  void addAll(Vals &sums, Val row, const Coord &at) {
    e.loop(0, e.i32(kWarps), 1, Carried(sums), [&](Val list) {
      Val count = load(getCount(list), e.getI32Type()),
          overflows = count > kListLength,
          length = select(overflows, share, count.to(index));
      e.loop(0, length, kWarpSize, Carried(sums), [&](Val first) {
        Val place = min(first + lane, length - 1);
        Vals entry = e.branch(
            overflows,
            [&] {
              Val k = list.to(index) * share + place;
              return Vals{k, Update(kernel, getStart(k), 1).getIndex()};
            },
            [&] {
              return Vals{load(getEntry(list, place, 0), index),
                          load(getEntry(list, place, 1), index)};
            });
        add(sums, at, entry[0],
            vote(equal(entry[1], row) & (first + lane < length)));
      });
    });
  }

  void write(Val row, const Coord &at) {
    std::deque<Site> sites;
    std::deque<TableRun> places;
    for (int64_t run = 0; run < runs; ++run)
      places.emplace_back(
          sites.emplace_back(Site{&kernel, getRun(at, run), Axis::N}), table,
          row, tile.n);
    Type element = table.access.getElement(),
         wide = isHalf(element) ? e.getF32Type() : element;
    auto finish = [&](ArrayRef<Val> sums) {
      for (auto [place, sum] : llvm::zip(places, sums))
        place.store(isHalf(element) ? convertFloat(kernel.target, sum, element)
                                    : sum,
                    /*add=*/false);
    };
    Val isMarked = unequal(load(getMark(row), e.getI8Type()), 0);
    if (kernel.traits.updates->afresh) {
      Val start = getBackground(kernel);
      Vals sums(runs, isHalf(element) ? start.to(wide) : start);
      e.when(isMarked, Carried(sums), [&] { addAll(sums, row, at); });
      return finish(sums);
    }
    e.when(isMarked, [&] {
      Vals sums = llvm::map_to_vector(
          places, [&](const TableRun &place) { return place.load().to(wide); });
      addAll(sums, row, at);
      finish(sums);
    });
  }

  Kernel &kernel;
  Emitter &e;
  Type index;
  Gpu gpu;
  const Operand &table;
  const MNK &tile;
  /// A lane has so many `runs` of a stretch.
  int64_t owners, runs;
  /// A warp reads a `share` of the indices.
  Val owner, lane, share;
};
} // namespace

void bmm::emitRowSums(Kernel &kernel) { RowSums(kernel).emit(); }
