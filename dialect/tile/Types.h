//===- Types.h - Types of the tile dialect ----------------------*- C++ -*-===//

#ifndef BMM_DIALECT_TILE_TYPES_H
#define BMM_DIALECT_TILE_TYPES_H

#include "dialect/ScalarRegion.h"

#include "dialect/tile/Enums.h.inc"

namespace mlir::bmm {
constexpr int64_t kWarpSize = 32, kWarpgroupSize = 128, kBarrierBytes = 8;

/// The registers of a multiprocessor.
constexpr int64_t kRegisterFile = 65536;

/// The most registers that each of its `threads` can have.
inline int64_t countRegisters(int64_t threads) {
  // Each quarter of the file serves every fourth warp.
  auto served = int64_t(llvm::alignTo(threads, kWarpgroupSize));
  return std::min<int64_t>(kRegisterFile / served / 8 * 8, 255);
}
} // namespace mlir::bmm

namespace mlir::bmm::tile {

/// As in `128x64xf16`.
struct Shape {
  int64_t rows, columns;
  Type element;

  bool operator==(const Shape &) const = default;
};

struct Layout {
  Spread spread;
  /// Of `fma` and `dealt`.
  int64_t runRows = 1, runColumns = 1;
  /// Of `dealt`.
  int64_t threads = kWarpSize;
  int64_t step = 1;

  bool operator==(const Layout &) const = default;
};

llvm::hash_code hash_value(const Shape &shape);   // NOLINT: LLVM's hook
llvm::hash_code hash_value(const Layout &layout); // NOLINT: LLVM's hook

} // namespace mlir::bmm::tile

#define GET_TYPEDEF_CLASSES
#include "dialect/tile/Types.h.inc"

#endif // BMM_DIALECT_TILE_TYPES_H
