//===- Problem.h - A fused op as sizes and strides --------------*- C++ -*-===//

#ifndef BMM_PASSES_ANALYSIS_PROBLEM_H
#define BMM_PASSES_ANALYSIS_PROBLEM_H

#include "dialect/Chain.h"
#include "dialect/Signature.h"
#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// The loops of a product that are not batch loops.
enum class Axis { M, N, K };

/// The entry for `axis` of a list over the loops (batch..., M, N, K).
template <typename List>
decltype(auto) along(List &&perLoop, Axis axis) {
  return perLoop[perLoop.size() - 3 + static_cast<size_t>(axis)];
}

/// The axis that factor 0 (lhs) or 1 (rhs) has besides K.
inline Axis getFreeAxis(unsigned factor) { return factor ? Axis::N : Axis::M; }

/// The rows and columns of input `number` of a chain with `factors`, if it is
/// one of those or changes the score.
inline std::pair<Axis, Axis> getChainAxes(ArrayRef<unsigned> factors,
                                          unsigned number) {
  return number == factors[0]                  ? std::pair(Axis::M, Axis::N)
         : number == factors[1]                ? std::pair(Axis::N, Axis::K)
         : llvm::is_contained(factors, number) ? std::pair(Axis::K, Axis::N)
                                               : std::pair(Axis::M, Axis::K);
}

/// What a `bmm.update` does to its table.
struct Updates {
  /// `getStrides` gives those of one of the `inputs`.
  Updates(UpdateOp op, size_t inputs,
          function_ref<ArrayRef<int64_t>(unsigned)> getStrides);

  /// Whether the indices are the same all along N.
  bool ofRows;
  /// Whether they follow nothing but K.
  bool ofList;
  bool adds;
  /// What each element starts from; null if that is what the table holds.
  TypedAttr afresh;

  /// Whether it pays to visit each of so many `rows` of a `length`, and to look
  /// for its own in a list of `count` updates.
  static bool suitRows(int64_t rows, int64_t length, int64_t count) {
    constexpr int64_t kLongRow = 32, kRowsPerUpdate = 4;
    return length >= kLongRow || rows <= kRowsPerUpdate * count;
  }
};

/// The role of each loop of a fused op. It restates the op over the loops
/// (batch..., M, N, K), and changes nothing.
struct Problem {
  struct Operand {
    /// Null for an output and for an iota.
    Value buffer;
    Type element;
    Extents strides;
    int64_t align = 16;
    /// Rows have room for a whole vector past their end.
    bool padded = false;
    /// Of a factor whose elements are sums: how many terms, and how far apart.
    int64_t terms = 1;
    AffineExpr termStride;
    /// Of a factor: further buffers like it, and the type that it is multiplied
    /// as, if a prologue or a widening comes first.
    SmallVector<Value, 0> siblings;
    Type as;
    /// Of an output that is reduced along M or N, or along all loops.
    FoldAttr fold;
    /// And if only in parts, their length.
    int64_t span = 0;
    /// Of an iota, which has no buffer: its first value.
    AffineExpr start;
    /// Of a table: the dimensions that the region indexes.
    Extents tableSizes, tableStrides;
    /// Of an input that follows the loop of a `bmm.dot` in place of N or K:
    /// that loop's length.
    int64_t ownN = 0, ownK = 0;
    /// What its strides are multiplied by, for the loops that are not plain.
    Digits digits;

    bool isTable() const { return !tableSizes.empty(); }
  };

  Extents sizes;
  /// For each loop, those of the op that it merges, the outermost first.
  SmallVector<SmallVector<int64_t, 2>> loops;
  SmallVector<Operand, 2> factors, inputs, outputs;
  Precision precision = Precision::Full;
  Combiner combiner = Combiner::Add;
  /// The prologue, unless it only widens, and its further operands. It takes
  /// the factors in the other order if they are `swapped`.
  Block *prologue = nullptr;
  SmallVector<Operand, 0> modifiers;
  bool swapped = false;
  bool exactRounding = false;
  /// The axis that groups divide. The one batch loop then counts them, and the
  /// last modifier has their ends.
  std::optional<Axis> cut;
  /// Whether the epilogue of a problem with no factors reduces along N.
  bool rowwise = false;
  /// The length of the runs along N that the epilogue reduces, or 0.
  int64_t within = 0;
  /// Whether M is a loop of the epilogue alone, so that all rows have the same
  /// sums.
  bool repeats = false;
  /// Of one whose output is a table. With no factors, its K is kept in order.
  std::optional<Updates> updates;
  /// Of a chain, which streams K and has its factors among its inputs.
  std::optional<Chain> chain;
  /// If the first batch loop counts parts of K, their length.
  AffineExpr partLength;
  /// Why no one kernel can run the op with the strides that it has.
  StringRef obstacle;

  /// Merges the loops of `op` as far as its strides allow, so that a batch over
  /// a shared factor becomes part of M or N, and makes N the axis along which
  /// the first output, or a reduction's input, is contiguous. A sum over
  /// nothing has no factors.
  static Problem get(FusedOp op, ShapeAnalysis &shapes);

  MLIRContext *getContext() const { return sizes[0].getContext(); }
  unsigned getBatchRank() const { return sizes.size() - 3; }
  auto getOperands() {
    return llvm::concat<Operand>(factors, modifiers, inputs, outputs);
  }
  auto getOperands() const {
    return llvm::concat<const Operand>(factors, modifiers, inputs, outputs);
  }

  ArrayRef<Operand> getOperands(Role role) const {
    return std::array<ArrayRef<Operand>, 4>{factors, modifiers, inputs,
                                            outputs}[size_t(role)];
  }

  Type getSumType() const {
    return bmm::getSumType(factors[0].as ? factors[0].as : factors[0].element);
  }

  /// The length of K, or of one part of it.
  AffineExpr getDepth() const {
    return partLength ? partLength : along(sizes, Axis::K);
  }

  /// How far the strides of `operand` are gone along: mostly, the loops' sizes.
  Extents getSizes(const Operand &operand) const;

  /// Whether anything is summed over K.
  bool sums() const { return !factors.empty() || chain; }

  /// Whether the outputs have no elements.
  bool isEmpty() const;

  /// The axis along which `operand` is contiguous.
  std::optional<Axis> getUnitAxis(const Operand &operand) const;

  /// Whether `operand` is contiguous along `inner`, with whole lines apart.
  bool hasLines(const Operand &operand, Axis inner, Axis outer) const;

  /// The bytes, at most 16, that divide the address of every row of `operand`.
  int64_t getRowAlignment(const Operand &operand) const;

  /// Whether a tensor map can describe the matrices of `operand` along two
  /// axes.
  bool isTensorMappable(const Operand &operand, Axis rows, Axis columns) const;

  /// If long rows are not aligned, but lie alike in all operands that follow N:
  /// the elements of a vector that suits them all. Else 1.
  int64_t getSkew() const;

  RemapAttr getRemap(const Operand &operand) const;

  /// `operand` with its strides erased, but for 0 and 1.
  AccessAttr getAccess(const Operand &operand) const;

  /// Whether every index and offset fits in 31 bits, with room for overshoot.
  bool fitsIn32Bits() const;

  /// Exchanges M with N, and the factors.
  void transpose();
};

} // namespace mlir::bmm

#endif // BMM_PASSES_ANALYSIS_PROBLEM_H
