//===- View.h - A matrix in global memory -----------------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_TILE_VIEW_H
#define BMM_PASSES_LOWER_TILE_VIEW_H

#include "dialect/tile/Types.h"
#include "passes/lower/Loops.h"

namespace mlir::bmm::tile {

/// An operand over loops of its own: M for its rows, and N for its columns.
struct View {
  Loops loops;
  Operand operand;

  /// `strides` has a value for each `?` of `type`. With no `pointer`, it is of
  /// the integers.
  static View get(const Routine &routine, ViewType type, Val pointer,
                  Val offset, Val rows, Val columns, ArrayRef<Val> strides);

  Coord at(Val row, Val column) const { return Vals{row, column, row.like(0)}; }

  /// The same as a factor: over M and K, of which K is the rows if `down`.
  View asFactor(bool down) const;
};

} // namespace mlir::bmm::tile

#endif // BMM_PASSES_LOWER_TILE_VIEW_H
