//===- Braid.h - Chains that share their products ---------------*- C++ -*-===//
//
//     queries 0 . keys 0 --+-- weight 0 . values 0 -- sum 0
//                          |
//     queries 1 . keys 1 --+-- weight 1 . values 1 -- sum 1
//
//===----------------------------------------------------------------------===//

#ifndef BMM_DIALECT_BRAID_H
#define BMM_DIALECT_BRAID_H

#include "dialect/Ops.h"

namespace mlir::bmm {

/// The most inner products of a braid, and the most outer ones.
constexpr size_t kMaxStrands = 2;

/// The arguments that a braid multiplies. Values may be among the keys.
struct BraidFactors {
  /// For each inner product.
  SmallVector<unsigned, 2> queries, keys;
  /// For each outer one.
  SmallVector<unsigned, 2> values;
  /// Whether the outer ones are also summed over a loop of the batch.
  bool grouped = false;
  /// Whether the last result has an element for each score.
  bool tapped = false;
};

/// The parts of a region that has the form of a braid, which `bmm.dot`
/// describes.
struct Braid : BraidFactors {
  /// Nothing if `body` has another form, or is a plain chain.
  static std::optional<Braid> match(Block &body);

  SmallVector<DotOp, 2> inners, outers;
  /// For each outer product: its lhs before that is rounded, and its sum over
  /// the group, or else itself.
  SmallVector<Value, 2> weights, sums;

  /// The loop of the group, if it is `grouped`.
  int64_t getGroupLoop() const {
    return sums[0].getDefiningOp<AcrossOp>().getLoops()[0];
  }
};

LogicalResult verifyBraid(FusedOp op, const Braid &braid);

} // namespace mlir::bmm

#endif // BMM_DIALECT_BRAID_H
