//===- SimtKernel.cpp - Register-blocked outer products -------------------===//
//
// A warp's lanes form a grid of 4 x 8. Each owns runs of up to four rows and
// columns, which interleave with its neighbours', so that a warp's loads from
// shared memory are contiguous vectors.
//
//===----------------------------------------------------------------------===//

#include "passes/lower/Families.h"
#include "passes/lower/gpu/ClusterSum.h"
#include "passes/lower/gpu/Pipeline.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

constexpr int64_t kLanesDown = 4, kLanesAcross = 8;

namespace {
/// The `count` rows, or columns, of a tile that one thread owns.
struct Share {
  Share(Val warp, Val lane, int64_t lanes, int64_t count, Type type)
      : type(type), count(count), run(std::gcd(count, 16 / getByteWidth(type))),
        pitch(lanes * run), first(warp * (lanes * count) + lane * run) {}

  /// How far the `i`th lies from the first.
  int64_t getOffset(int64_t i) const { return i / run * pitch + i % run; }

  Vals load(SharedTile tile, int64_t k) const {
    Vals elements;
    for (int64_t i = 0; i < count; i += run) {
      Val vector = bmm::load(tile.moved(first, 0).at(getOffset(i), k),
                             VectorType::get(run, type));
      for (int64_t j = 0; j < run; ++j)
        elements.push_back(vector[j]);
    }
    return elements;
  }

  Type type;
  int64_t count, run, pitch;
  Val first;
};

} // namespace

void bmm::emitSimtKernel(Kernel &kernel) {
  const MNK &tile = kernel.schedule.tile, &workers = kernel.schedule.workers;
  TiledLayout layout(kernel.traits, kernel.schedule);
  Gpu gpu(kernel, layout, layout.blocksPerCore);

  Type type = kernel.getSumType();
  int64_t warpsAcross = workers.n / kLanesAcross;
  Share rows(gpu.warp / warpsAcross, gpu.lane / kLanesAcross, kLanesDown,
             tile.m / workers.m, type);
  Share columns(gpu.warp % warpsAcross, gpu.lane % kLanesAcross, kLanesAcross,
                tile.n / workers.n, type);
  auto multiply = [&](const Coord &, SharedTile lhs, SharedTile rhs,
                      Vals sums) {
    for (int64_t k = 0; k < tile.k; ++k) {
      Vals left = rows.load(lhs, k), right = columns.load(rhs, k);
      // Back and forth, so that each fma can reuse an operand of the last.
      for (int64_t i = 0; i < rows.count; ++i)
        for (int64_t step = 0; step < columns.count; ++step) {
          int64_t j = i % 2 ? columns.count - 1 - step : step;
          Val &sum = sums[i * columns.count + j];
          sum = fma(left[i], right[j], sum);
        }
    }
    return sums;
  };
  runTiles(gpu, layout, multiply, [&](const Coord &origin, const Vals &sums) {
    Fragment fragment{{Axis::N, columns.run, {}, {}}, {}};
    fragment.layout.rowLanes = kLanesAcross - 1;
    for (int64_t j = 0; j < columns.count; j += columns.run)
      fragment.layout.runs.emplace_back(rows.first,
                                        columns.first + columns.getOffset(j));
    for (int64_t i = 0; i < rows.count; ++i)
      fragment.layout.chunks.emplace_back(rows.getOffset(i), 0);
    for (size_t i = 0; i < sums.size(); i += columns.run)
      fragment.sums.push_back(concat(ArrayRef(sums).slice(i, columns.run)));
    if (kernel.schedule.cluster.k > 1)
      return finishInCluster(gpu, fragment, origin, layout.threads);
    Epilogue(kernel, fragment.layout, origin).run(fragment.sums);
  });
}
