//===- Chain.h - A chain on the CPU -----------------------------*- C++ -*-===//
//
// A job is `block.m` rows, and it takes the keys `block.k` at a time. Within
// such a step, each group of `tile.m` rows goes through both products while its
// scores are in L1. Sums are kept in registers for `tile.n` columns at a time.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FAMILIES_CPU_CHAIN_H
#define BMM_PASSES_FAMILIES_CPU_CHAIN_H

#include "passes/lower/cpu/HostFunction.h"

namespace mlir::bmm::cpu {

/// A job's scratch memory, which is all of 4-byte words.
struct ChainLayout {
  ChainLayout(const KernelTraits &, const Schedule &, const Target &);

  struct Matrix {
    int64_t offset = 0, pitch = 0;
  };

  int64_t lanes;
  /// The length of the first product's sums, and of the result's rows.
  int64_t depth, columns;
  /// Whether keys and values are read where they lie, and not copied first.
  bool inPlace;
  /// The keys are transposed.
  Matrix queries, keys, values, scores, sums;
  /// A vector for each row.
  Matrix peaks, totals, shrinks;
  /// Three rows of i32: each row's first key, its end, and whether it is solid.
  Matrix windows;
  int64_t bytes = 0;
};

/// The scratch memory of one thread.
class ChainScratch {
public:
  ChainScratch(Val base, int64_t lanes) : base(base), lanes(lanes) {}

  Val locate(ChainLayout::Matrix, Term row, Term column) const;
  Val load(ChainLayout::Matrix matrix, Term row, Term column = 0) const;
  void store(ChainLayout::Matrix matrix, Term row, Term column,
             Val vector) const;

private:
  Val base;
  int64_t lanes;
};

/// The keys from `begin` to `end`.
struct KeyRange {
  Val begin, end;
};

/// Both products of one job. A `row` is the first of a group, within the job.
/// Scores and copies are counted from the `start` of their step.
class ChainProducts {
public:
  ChainProducts(Kernel &kernel, const ChainLayout &layout,
                const ChainScratch &scratch, Coord origin)
      : kernel(kernel), e(kernel.e), layout(layout), scratch(scratch),
        origin(std::move(origin)) {}

  void packQueries(Val rows) const;
  void packStep(KeyRange step) const;

  /// Fills the scores of at least `keys`.
  void score(Val row, Val start, KeyRange keys) const;
  /// Shrinks the sums, and adds the values of `keys`, weighed by the scores.
  void weigh(Val row, Val start, KeyRange keys) const;

private:
  enum Factor { Queries, Keys, Values };

  /// A vector of f32, which is zero past the end of a row.
  Val read(Factor factor, Val row, int64_t column) const;
  /// A gathered factor has a table in the place of its rows.
  std::pair<Operand, Coord> locate(Factor factor, Val row) const;
  void packKeys(Val key, Val offset) const;
  void scoreInPlace(Val row, Val start, KeyRange keys) const;
  /// The outer products of a group's rows of `lhs` and so many `vectors`.
  Vals multiply(ChainLayout::Matrix lhs, Val row, KeyRange terms,
                int64_t vectors,
                function_ref<Val(Val term, int64_t column)> rhs) const;

  Kernel &kernel;
  Emitter &e;
  const ChainLayout &layout;
  const ChainScratch &scratch;
  Coord origin;
};

void emitChainKernel(Kernel &kernel, const HostCall &call);

} // namespace mlir::bmm::cpu

#endif // BMM_PASSES_FAMILIES_CPU_CHAIN_H
