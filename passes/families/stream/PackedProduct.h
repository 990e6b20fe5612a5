//===- PackedProduct.h - A cell whose weights are copied first --*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_STREAM_PACKEDPRODUCT_H
#define BMM_PASSES_FAMILIES_STREAM_PACKEDPRODUCT_H

#include "passes/families/stream/Crew.h"
#include "passes/lower/gpu/Barrier.h"

namespace mlir::bmm {

/// Under `pack = rhs`, one bulk copy brings each of a cell's columns to shared
/// memory, and the lanes hold all of the lhs. A copy takes no registers, so a
/// multiprocessor has the weights of many blocks in flight, and those of
/// several kernels.
class PackedProduct {
public:
  /// For the crew's cell, which starts at `origin`.
  PackedProduct(Kernel &kernel, Gpu &gpu, const StreamLayout &layout,
                const CellCrew &crew, const Coord &origin);

  void requestRhs();
  void loadLhs();

  /// The run of the lhs in `row` from the lane's `k`th element on, given the
  /// `totals` of its prologue. See FactorReader::given.
  Val getLhs(int64_t row, int64_t k, ArrayRef<Val> totals) const;

  /// The lane's sums, by product, row and column. Each row has its `totals`.
  Vals multiply(ArrayRef<Vals> totals);

private:
  /// Stands for the rhs of `product`, in the cell's columns.
  Operand getCopy(int64_t product) const;

  Kernel &kernel;
  Gpu &gpu;
  const StreamLayout &layout;
  const CellCrew &crew;
  const MNK &tile;
  Coord origin;
  Barrier barrier;
  /// Shared memory is [cell][product][n][k].
  Val copies;
  /// The pieces of each run of each row.
  SmallVector<SmallVector<Vals>> lhs;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_STREAM_PACKEDPRODUCT_H
