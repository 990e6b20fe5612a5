//===- Layouts.cpp - How kernels of tiles finish their sums ---------------===//

#include "passes/families/tiled/Layouts.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

ExchangeLayout::ExchangeLayout(const KernelTraits &traits,
                               const Schedule &schedule)
    : axis(traits.outputs[0].unit == Axis::M ? Axis::M : Axis::N),
      rows(axis == Axis::N ? schedule.tile.m : schedule.tile.n),
      columns(axis == Axis::N ? schedule.tile.n : schedule.tile.m),
      pitch(columns + (axis == Axis::N ? 2 : 1) * kRun),
      slotOffset(rows * pitch * traits.getSumBytes() * traits.countProducts()),
      bytes(schedule.cluster.k > 1 ? slotOffset + 256 * traits.getSumBytes()
                                   : 0) {}

ChunkLayout::ChunkLayout(const KernelTraits &traits, int64_t warpColumns,
                         int64_t spareRegisters, bool hasTma) {
  // A thread holds half a value for each column: the sum, the outputs, and each
  // input twice, as the next chunk's are loaded ahead.
  auto getRegisters = [&] {
    int64_t bytes = 4 * traits.countProducts() + traits.getSideDepth() / 4;
    for (const OperandTraits &input : traits.inputs)
      if (input.followsN)
        bytes += (input.vector > 1 && input.unit == Axis::N
                      ? std::max<int64_t>(input.bytes, 2)
                      : std::max<int64_t>(input.bytes, 4)) *
                 (input.followsM ? 2 : 1);
    for (const OperandTraits &output : traits.outputs)
      bytes += output.fold ? 0 : output.bytes;
    return columns / 2 * bytes / 4;
  };
  columns = std::gcd(warpColumns, 64);
  while (columns > 8 && getRegisters() > spareRegisters)
    columns /= 2;

  for (const OperandTraits &output : traits.outputs) {
    bool staged = output.half && output.unit == Axis::N && columns >= 16;
    bool tma = hasTma && output.vector == 8 && traits.batchRank <= 3;
    routes.push_back(!staged ? Route::Direct
                     : tma   ? Route::Tma
                             : Route::Staged);
    bytesPerWarp += staged ? kBuffers * getBufferBytes() : 0;
  }
}
