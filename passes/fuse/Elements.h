//===- Elements.h - One element of a tensor, from its sources ---*- C++ -*-===//
//
// A reshape, a repeat or a stack only moves digits of the loops' counters from
// one dimension to another. So the walk back from a tensor to those that it is
// computed from can keep an index for each dimension, in terms of the loops:
//
//     weights [N, K]            n, k
//     codes   [N, K / 2, 2]     n, k floordiv 2, k mod 2
//     packed  [N, K / 2]        n, k floordiv 2       and a choice by k mod 2
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FUSE_ELEMENTS_H
#define BMM_PASSES_FUSE_ELEMENTS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// An index into one dimension.
struct Position {
  Digits digits;
  int64_t offset = 0;

  bool operator==(const Position &) const = default;
};
using Positions = SmallVector<Position, 4>;

/// Those that `map` gives if its loops are at `loops`. A symbol gives none.
Positions compose(AffineMap map, const Positions &loops);
/// Each loop at its own counter.
Positions getCounters(unsigned loops);

/// Writes scalar ops into a block, with an argument for each of `sources`.
class ElementReader {
public:
  /// `descends` says whether an op that maps elements is looked into.
  ElementReader(ShapeAnalysis &shapes, Location loc,
                SmallVector<int64_t> loopSizes,
                std::function<bool(Value)> descends);

  struct Source {
    /// Null for the integers from 0.
    Value tensor;
    /// Of a table, these are of all but its `indexed` dimensions.
    Positions at;
    unsigned indexed = 0;

    bool operator==(const Source &) const = default;
  };

  Value read(Value tensor, const Positions &at);
  /// Copies the ops that `wanted` need, for which `getArgument` is asked.
  SmallVector<Value> copy(ValueRange wanted,
                          function_ref<Value(BlockArgument)> getArgument);
  /// What `op`, whose loops are at `loops`, reads as an operand.
  Value readOperand(LoopNestOpInterface op, unsigned number,
                    const Positions &loops);

  /// The operand and the map that stand for `source` in a fused op.
  std::pair<Value, AffineMap> createOperand(ImplicitLocOpBuilder &builder,
                                            const Source &source);

  SmallVector<Source, 0> sources;
  std::unique_ptr<Block> block = std::make_unique<Block>();
  /// It stands at the end of that.
  ImplicitLocOpBuilder b;

private:
  Value add(Source source);
  /// Null if the walk ends at `tensor`.
  Value descend(Value tensor, Positions at);
  Value readMapped(LoopNestOpInterface op, OpResult result,
                   const Positions &at);
  Value readPart(ConcatOp op, Positions at);
  Value readUpdated(InsertOp op, const Positions &at);
  /// As an i64.
  Value count(const Position &position);
  Value choose(const Position &position, int64_t wanted, Value ifSo,
               Value ifNot);

  /// The quotient and the remainder, if no digit would carry.
  std::optional<std::pair<Position, Position>> divide(const Position &position,
                                                      int64_t by) const;
  std::optional<Positions> undo(ReshapeOp op, const Positions &at) const;

  ShapeAnalysis &shapes;
  SmallVector<int64_t> sizes;
  std::function<bool(Value)> descends;
  SmallVector<std::pair<Source, Value>, 0> known;
};

/// A tensor like `model`, all of whose elements are `filling`.
Value createConstant(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes,
                     TypedAttr filling, Value model);

/// The one value of all elements of `tensor`, if a scalar region can choose
/// between that and another. It cannot among 8-bit floats.
TypedAttr getBackground(Value tensor);

/// Erases the op of `tensor` if nothing uses it, and so on for its operands.
void eraseIfUnused(Value tensor);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_ELEMENTS_H
