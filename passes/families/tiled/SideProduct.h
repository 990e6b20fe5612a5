//===- SideProduct.h - A short product in an epilogue -----------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_SIDEPRODUCT_H
#define BMM_PASSES_FAMILIES_TILED_SIDEPRODUCT_H

#include "passes/families/tiled/TileKernel.h"

namespace mlir::bmm {

/// Its factors go straight to registers. Tensor cores multiply them for a chunk
/// in their own layout, and scalar code does for any other.
class SideProduct {
public:
  /// Nothing if the kernel has none.
  static std::optional<SideProduct> find(TileKernel &kernel);

  DotOp op;
  /// The inputs that have its rows and its columns.
  std::array<unsigned, 2> inputs;

  /// What stands for those inputs until `finish`.
  Vals request(tile::FragmentType type, const Coord &at) const;
  Val finish(Val rows, Val columns) const;

private:
  SideProduct(TileKernel &kernel, DotOp op);
  Val multiplyScalars(tile::FragmentType type, const Coord &at) const;

  TileKernel &kernel;
  int64_t depth;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_SIDEPRODUCT_H
