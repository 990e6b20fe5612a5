//===- Layout.cpp - The stages and registers of a wgmma kernel ------------===//

#include "passes/families/wgmma/Layout.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

WgmmaLayout::WgmmaLayout(const KernelTraits &traits, const Schedule &schedule)
    : consumers(schedule.pingpong ? 2 : schedule.workers.volume()),
      rowBlocks(schedule.tile.m / schedule.workers.m / kRows),
      columns(schedule.tile.n / schedule.workers.n),
      convertsLhs(traits.factors[0].converted &&
                  traits.narrow == KernelTraits::Narrow::None) {
  accumulators = rowBlocks * columns / 2 * traits.countProducts();
  held = accumulators;
  // fp8 instructions keep too few bits, so each block of each step is summed
  // apart.
  if (traits.narrow == KernelTraits::Narrow::Float)
    held += accumulators / (rowBlocks * traits.factors[0].copies);
  if (convertsLhs)
    held += 20 * rowBlocks * traits.factors[0].copies;
  movesRegisters = consumers == 2 && held > 64;
  threads = consumers * kWarpgroupSize +
            (movesRegisters ? kWarpgroupSize : kWarpSize);

  for (unsigned factor : {0, 1}) {
    int64_t extent = factor ? schedule.tile.n : schedule.tile.m;
    int64_t sharers = factor ? schedule.cluster.m : schedule.cluster.n;
    int64_t width = std::gcd(factor ? columns : kRows, kRowBytes / 2);
    slabs[factor] =
        traits.isKMajor(factor)
            ? Slabs{schedule.tile.k * traits.factors[factor].bytes, extent, 1,
                    sharers, traits.factors[factor].copies}
            : Slabs{width * 2, schedule.tile.k, extent / width, sharers,
                    traits.factors[factor].copies};
  }
  stageBytes = slabs[0].getBytes() * slabs[0].copies +
               slabs[1].getBytes() * slabs[1].copies;

  // With two consumers a thread starts with 168 registers, and can get 232.
  int64_t atStart = countRegisters(3 * kWarpgroupSize);
  registers = consumers == 2 && !movesRegisters
                  ? atStart
                  : (3 * atStart - kProducerRegisters) / 2;
  chunks = ChunkLayout(traits, columns, registers - 24 - accumulators,
                       /*hasTma=*/true);
  if (schedule.cluster.k > 1) {
    chunks.routes.assign(chunks.routes.size(), ChunkLayout::Route::Direct);
    chunks.bytesPerWarp = 0;
  }
  backlogFits = movesRegisters && held == accumulators && !schedule.pingpong &&
                !schedule.streamK &&
                llvm::count(chunks.routes, ChunkLayout::Route::Tma) ==
                    std::ssize(traits.outputs) &&
                held + rowBlocks * columns / 4 * std::ssize(traits.outputs) <=
                    kMaxAccumulators;
  stagingOffset =
      llvm::alignTo(std::max(schedule.stages * stageBytes,
                             ExchangeLayout(traits, schedule).bytes),
                    1024);
  barrierOffset = stagingOffset + consumers * 4 * chunks.bytesPerWarp;
  sharedBytes = barrierOffset + 2 * schedule.stages * kBarrierBytes;
}

Box WgmmaLayout::getFactorBox(const KernelTraits &traits,
                              unsigned factor) const {
  const Slabs &own = slabs[factor];
  Box box{getFreeAxis(factor), Axis::K,
          own.rowBytes / traits.factors[factor].bytes, own.rows / own.sharers};
  if (traits.isKMajor(factor))
    std::swap(box.inner, box.outer);
  return box;
}
