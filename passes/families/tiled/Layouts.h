//===- Layouts.h - How kernels of tiles finish their sums -------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_LAYOUTS_H
#define BMM_PASSES_FAMILIES_TILED_LAYOUTS_H

#include "passes/families/Family.h"

namespace mlir::bmm {

/// Tiles are taken in bands of this many rows of the output.
constexpr int64_t kBandRows = 2048;

/// Those of a GroupTable.
inline int64_t getGroupTableBytes(const KernelTraits &traits) {
  return traits.cut ? 8 * (traits.mostGroups + 2) : 0;
}

/// The buffer in which a block shows its sums to the rest of its cluster. Rows
/// run along the axis in which the output is contiguous.
struct ExchangeLayout {
  ExchangeLayout(const KernelTraits &traits, const Schedule &schedule);

  static constexpr int64_t kRun = 4;
  Axis axis;
  int64_t rows, columns, pitch;
  /// The sums are followed by a slot for each of up to 256 threads.
  int64_t slotOffset, bytes;
};

/// How a warp on tensor cores finishes its sums: in chunks of 16 rows. A float
/// output of 8 or 16 bits goes through a swizzled buffer, so that whole rows
/// leave together.
struct ChunkLayout {
  ChunkLayout() = default;
  ChunkLayout(const KernelTraits &traits, int64_t warpColumns,
              int64_t spareRegisters, bool hasTma);

  enum class Route { Direct, Staged, Tma };
  static constexpr int64_t kRows = 16, kBuffers = 2, kWidestSwizzle = 128;
  int64_t columns = 0;
  SmallVector<Route, 2> routes;
  int64_t bytesPerWarp = 0;
  /// What a thread needs for a chunk.
  int64_t registers = 0;

  int64_t getBufferBytes() const {
    return kRows * std::min<int64_t>(columns * 2, kWidestSwizzle);
  }
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_LAYOUTS_H
