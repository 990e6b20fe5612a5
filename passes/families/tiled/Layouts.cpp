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
      bytes += output.fold || output.remap ? 0 : output.bytes;
    return columns / 2 * bytes / 4;
  };
  // A chunk has one run, if the epilogue reduces any.
  columns = traits.within ? traits.within : std::gcd(warpColumns, 64);
  while (!traits.within && columns > 8 && getRegisters() > spareRegisters)
    columns /= 2;
  registers = getRegisters();

  for (const OperandTraits &output : traits.outputs) {
    int64_t row = columns * output.bytes;
    bool tma = hasTma && output.vector * output.bytes == 16 &&
               traits.batchRank <= 3,
         staged =
             (output.half || (output.bytes == 1 && !output.integer && tma)) &&
             output.unit == Axis::N && !output.remap && row >= 32 &&
             row <= kWidestSwizzle;
    routes.push_back(!staged ? Route::Direct
                     : tma   ? Route::Tma
                             : Route::Staged);
    bytesPerWarp += staged ? kBuffers * getBufferBytes() : 0;
  }
}
