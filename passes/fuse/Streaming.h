//===- Streaming.h - Sums that need an earlier reduction --------*- C++ -*-===//
//
// A sum along a row can be taken before a reduction r of that row is finished,
// if its term factors as g(x) h(r). What depends on the row alone moves behind
// the sum. What is left may be exp(x - max x): when the maximum grows, a kernel
// multiplies the running sum by h(new) / h(old).
//
//     sum(exp(x - max) / total * v)   becomes   sum(exp(x - max) * v) / total
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FUSE_STREAMING_H
#define BMM_PASSES_FUSE_STREAMING_H

#include "dialect/Chain.h"

namespace mlir::bmm {

/// Writes the region of a chain, value by value, in the form that can be
/// streamed. Each distinct value is written once. A null value means that there
/// is an `obstacle`.
class Streamer {
public:
  /// Until `finish`, loops have any distinct numbers.
  Streamer(Location loc, int64_t streamed)
      : b(loc, loc.getContext()), streamed(streamed) {
    b.setInsertionPointToEnd(body.get());
  }

  Value addArgument(Type type, bool isStreamed);
  /// The element in a `row` of `table`.
  Value gather(Value table, Value row);
  /// What the region of `op` yields for `elements`.
  Value apply(PointwiseOp op, ValueRange elements);
  /// The first product, times `scale`, as a value of `type`.
  Value multiply(int64_t loop, Value lhs, Value rhs, double scale, Type type);
  /// These two reduce along the streamed loop.
  Value reduce(Combiner combiner, Value term, Type type);
  Value weigh(Value weights, Value values, Type type);
  /// A braid's sum over the `loop` of its group.
  Value addUp(int64_t loop, Value term) {
    return make<AcrossOp>(Combiner::Add, ArrayRef(loop), term);
  }
  /// A product that is taken as it stands.
  Value addTail(int64_t loop, Value lhs, Value rhs, Type type) {
    return convert(make<DotOp>(b.getF32Type(), loop, lhs, rhs), type);
  }

  /// To or from f32.
  Value convert(Value value, Type type);

  /// Ends the region, and numbers its loops.
  std::unique_ptr<Block> finish(ValueRange results,
                                function_ref<int64_t(int64_t)> getNumber);

  Value refuse(StringRef reason) {
    obstacle = obstacle.empty() ? reason : obstacle;
    return {};
  }
  StringRef obstacle;

private:
  /// The value of `op`, the last of the block, or an earlier one that equals
  /// it.
  Value settle(Operation *op);
  template <typename Op, typename... Args>
  Value make(Args &&...args) {
    return settle(Op::create(b, std::forward<Args>(args)...));
  }

  /// The sum of `term`, given `sum` for that of the weight in it.
  Value factor(Value term, function_ref<Value(Value weight)> sum);
  bool isPower(Value term) const;

  std::unique_ptr<Block> body = std::make_unique<Block>();
  ImplicitLocOpBuilder b;
  int64_t streamed;
  /// The values that change along the streamed loop, and those that need a
  /// reduction of it.
  DenseSet<Value> varying, reduced;
  Value peak, power;
  /// The one value that all sums are of, and whether it has the range of f16.
  Value weight;
  bool bounded = false;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_STREAMING_H
