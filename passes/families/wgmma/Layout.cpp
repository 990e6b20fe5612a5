//===- Layout.cpp - The stages and registers of a wgmma kernel ------------===//

#include "passes/families/wgmma/Layout.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

WgmmaLayout::WgmmaLayout(const KernelTraits &traits, const Schedule &schedule)
    : consumers(schedule.pingpong ? 2 : schedule.workers.volume()),
      rowBlocks(schedule.tile.m / schedule.workers.m / kRows),
      columns(schedule.tile.n / schedule.workers.n),
      convertsLhs(converts(traits)),
      remapsLhs(convertsLhs &&
                (traits.factors[0].remap || !traits.isKMajor(0))) {
  for (unsigned factor : {0, 1})
    if (traits.factors[factor].table)
      gathered = factor;
  accumulators = rowBlocks * columns / 2 * traits.countProducts();
  held = accumulators;
  // fp8 instructions keep too few bits, so each block of each step is summed
  // apart.
  if (traits.narrow == KernelTraits::Narrow::Float)
    held += accumulators / (rowBlocks * traits.factors[0].copies);
  chunkDepth = portionDepth = std::min<int64_t>(64, schedule.tile.k / 2);
  if (convertsLhs)
    held += (schedule.tile.k / 4 + 4) * rowBlocks * traits.factors[0].copies;
  // What changes along K is loaded a step ahead.
  for (const OperandTraits &modifier : traits.modifiers[0])
    if (int64_t lifetime = getLifetime(modifier, schedule.tile.k);
        convertsLhs && modifier.followsK && lifetime) {
      chunkDepth = std::min(chunkDepth, lifetime);
      held += modifier.iota ? 0 : 4 * rowBlocks * schedule.tile.k / lifetime;
    }
  if (traits.narrow == KernelTraits::Narrow::Float)
    for (const OperandTraits &scale : traits.modifiers[1])
      held += scale.isConstantOver(Axis::N, schedule.tile.n) ? 0 : columns / 2;
  movesRegisters = consumers == 2 && held > 64;
  threads = consumers * kWarpgroupSize +
            (movesRegisters || gathered ? kWarpgroupSize : kWarpSize);

  for (unsigned factor : {0, 1}) {
    int64_t extent = factor ? schedule.tile.n : schedule.tile.m;
    int64_t sharers = factor ? schedule.cluster.m : schedule.cluster.n;
    const OperandTraits &own = traits.factors[factor];
    int64_t lines = own.getDigits(getFreeAxis(factor)).getExtent(extent),
            length = own.getDigits(Axis::K).getExtent(schedule.tile.k);
    if (!traits.isKMajor(factor))
      std::swap(lines, length);
    // A warpgroup's part of a factor that it does not convert starts a slab.
    int64_t width =
        std::gcd(traits.isKMajor(factor) || (convertsLhs && !factor) ? length
                 : factor                                            ? columns
                                                                     : kRows,
                 kRowBytes / own.bytes);
    slabs[factor] = {width * own.bytes, lines, length / width, sharers,
                     own.copies};
  }
  stageBytes = slabs[0].getBytes() * slabs[0].copies +
               slabs[1].getBytes() * slabs[1].copies;

  // With two consumers a thread starts with 168 registers, and can get 232.
  int64_t atStart = countRegisters(3 * kWarpgroupSize);
  producerRegisters = gathered ? 56 : 40;
  registers = consumers == 2 && !movesRegisters
                  ? atStart
                  : (3 * atStart - producerRegisters) / 2;
  chunks = ChunkLayout(traits, columns, registers - kReserved - accumulators,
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
  sharedBytes = barrierOffset + 2 * schedule.stages * kBarrierBytes +
                getGroupTableBytes(traits);
}

int64_t WgmmaLayout::getLifetime(const OperandTraits &modifier, int64_t depth) {
  while (depth >= kLeastChunk && !modifier.isConstantOver(Axis::K, depth))
    depth /= 2;
  return depth >= kLeastChunk ? depth : 0;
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
