//===- Chain.h - Two products in one region ---------------------*- C++ -*-===//

#ifndef BMM_DIALECT_CHAIN_H
#define BMM_DIALECT_CHAIN_H

#include "dialect/Braid.h"

namespace mlir::bmm {

/// The parts of a region that has the form which `bmm.dot` describes.
struct Chain {
  /// Nothing if `body` has another form.
  static std::optional<Chain> match(Block &body);

  DotOp inner, outer;
  Value score;
  /// Each may be null.
  AcrossOp peak, total;
  WindowOp window;

  SmallVector<DotOp, 2> tails;
  /// If it is a braid, of which `inner`, `outer`, `score` and `window` are the
  /// first strand's.
  std::optional<Braid> braid;

  /// The arguments that are the inner product's lhs, and then each product's
  /// rhs. As in attention, we call the first three queries, keys and values.
  /// A braid's further factors follow.
  SmallVector<unsigned, 4> factors;
  /// For the keys and the values, if they are gathered: the index's argument.
  std::array<std::optional<unsigned>, 2> rows;

  /// The score where no mask changes it.
  Value getPlain() const {
    return window ? WindowOp(window).getPlain() : score;
  }
  /// One for each outer product.
  SmallVector<Value, 2> getScores() const {
    return braid ? braid->weights : SmallVector<Value, 2>{score};
  }
  /// Those scores as the `plain` or the general operand of their window.
  SmallVector<Value, 2> getUnwindowed(bool plain) const;
  SmallVector<DotOp, 2> getInners() const {
    return braid ? braid->inners : SmallVector<DotOp, 2>{inner};
  }
  /// How many of the last results, but for the first, are statistics.
  size_t countStatistics() const;
  /// Whether `value` is computed from an inner product.
  bool readsProduct(Value value) const;
  /// Whether some rows may have holes in their window.
  bool hasHoles() const;
  /// The outer product, and then the peak and the total that there are.
  SmallVector<Value> getReductions() const;
  /// The arguments that `values` read, other than through a product or a
  /// reduction.
  llvm::SmallBitVector getInputs(ValueRange values) const;
};

/// The arguments, products and reductions that `values` are computed from.
SmallVector<Value> findLeaves(ValueRange values);

/// Whether `value` is computed from reductions, and from no product.
bool isStatistic(Value value);

/// Checks the form of `body`, and says what it should be.
FailureOr<Chain> verifyChainForm(Block &body);

/// Checks a `bmm.fused` whose region has a `bmm.dot` or a `bmm.window`.
LogicalResult verifyChain(FusedOp op);

/// Checks a region that takes so many `sums`, and has a `bmm.dot` or a
/// `bmm.window`.
FailureOr<DotOp> verifySideProduct(Block &body, unsigned sums);

/// The same value, from comparisons and selections.
Value expandWindow(WindowOp op);

} // namespace mlir::bmm

#endif // BMM_DIALECT_CHAIN_H
