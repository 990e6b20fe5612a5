//===- Table.h - Elements whose indices are data ----------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_TABLE_H
#define BMM_PASSES_LOWER_TABLE_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// Where a kernel's region is evaluated: a run along `axis`, from `at`.
struct Site {
  Kernel *kernel;
  Coord at;
  Axis axis;
};

/// A table has a row for each choice of its indices, in row-major order.
Val countRows(const Operand &table);

/// The elements of a table that a run of indices names. One that is out of
/// range is taken for the table's first.
class TableRun {
public:
  /// `indices` has a vector for each of `named`, which are values of the
  /// region.
  TableRun(const Site &site, const Operand &table, ValueRange named,
           ArrayRef<Val> indices, bool wrap);
  /// A run of the row that has the number `row`.
  TableRun(const Site &site, const Operand &table, Val row, int64_t width);

  /// Whether each index is in range. If all name one row, it is one element.
  Val valid;
  /// Likewise, where they point, and the number of that row.
  Val offsets, rows;

  /// Fails the call if an index that lies within the loops is out of range.
  void check() const;

  Val load() const;
  /// Stores or adds the elements of `run` whose indices are in range.
  void store(Val run, bool add) const;

private:
  /// The table, with all its indices chosen as in `lane`.
  Operand choose(int64_t lane) const;
  Val loadEach() const;

  const Site &site;
  Kernel &kernel;
  const Operand &table;
  int64_t width;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_TABLE_H
