//===- Tracer.h - Writing several ops as one region -------------*- C++ -*-===//
//
// One walk, backwards from the results. It asks for a tensor's element at some
// loops, and so for its operands' elements. It goes on behind the views of what
// it reads, so that nothing need be repeated or copied for it.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_FUSE_TRACER_H
#define BMM_PASSES_FUSE_TRACER_H

#include "passes/fuse/Gathers.h"
#include "passes/fuse/IterationSpace.h"
#include "passes/fuse/Streaming.h"

#include <variant>

namespace mlir::bmm {

using Members = llvm::SetVector<Operation *>;

/// An op that computes `tensors`, up to reshapes, and stands before the last of
/// them.
struct Traced {
  FusedOp op;
  SmallVector<Value, 3> tensors;
};

/// What chains and braids are built with. A null element means that the
/// streamer has an obstacle.
class Tracer {
public:
  virtual ~Tracer() = default;

protected:
  /// A tensor, at some loops.
  struct Read {
    Value tensor;
    Indexing indexing;
    /// If the tensor is gathered: whether the chain reads its table, or the
    /// numbers of its rows.
    std::optional<Gather> gather;
    bool isTable = false;
  };

  /// The first loops are those of `tensor`, and the one that `outer` sums.
  Tracer(const Members &members, Value tensor, MatmulOpInterface outer,
         ShapeAnalysis &shapes);

  /// The element of a member.
  virtual Value traceProduct(MatmulOpInterface op, Indexing loops) = 0;
  virtual Value traceReduction(ReduceOp op, const Read &read) = 0;
  /// Whether a tensor that is read so is about as large as the scores.
  virtual bool isLarge(const Read &read) const {
    return follows(read, streamed) && space.flatten(read.indexing).size() > 1;
  }

  Value trace(const Read &read);
  Value addArgument(const Read &read);
  unsigned addSummedLoop(MatmulOpInterface product);
  bool follows(const Read &read, unsigned loop) const {
    return llvm::is_contained(space.flatten(read.indexing), loop);
  }
  static Read getOperand(LoopNestOpInterface op, unsigned number,
                         const Indexing &loops) {
    return {op->getOperand(number), compose(op.getLoopMaps()[number], loops)};
  }

  /// Moves `read` behind all views that keep the streamed loop and `inner`.
  /// With a `scale`, it also moves behind a widening or a constant factor,
  /// which that takes.
  void findFactor(Read &read, unsigned inner, double *scale = nullptr);

  /// The factors of an inner product, whose last loop is summed.
  struct Factors {
    Read queries, keys;
    double scale = 1;
  };
  std::optional<Factors> findFactors(MatmulOpInterface op,
                                     const Indexing &loops);

  /// Ends the region with the elements of `results`.
  std::unique_ptr<Block> finish(ArrayRef<Read> results);
  std::variant<Traced, StringRef> emit(std::unique_ptr<Block> body,
                                       ArrayRef<Read> results);

  const Members &members;
  ShapeAnalysis &shapes;
  Location loc;
  Type factorType;
  IterationSpace space;
  Read whole;
  unsigned streamed;
  Streamer streamer;
  /// One for each argument of the region.
  SmallVector<Read, 0> reads;
  DenseMap<Value, SmallVector<std::pair<Indexing, Value>, 1>> traced;

private:
  Value compute(const Read &read);
  std::optional<Read> lookBehind(const Read &read);
  bool isWorthRecomputing(PointwiseOp op, const Read &read);

  int64_t recomputed = 0;
};

/// Whether a length suits an inner product's sums, or an outer one's rows.
bool isNarrow(AffineExpr size);
/// Whether `op` reads a size of its operand, and no element.
bool asksForSize(Operation *op);
/// Whether `op` can stand between a chain's products, or after them.
bool canJoinChain(Operation *op);

/// Puts an op in the place of its tensors, and erases those of `members` that
/// then have no use. Returns the addresses of all that it erases.
SmallVector<Operation *> replaceMembers(const Traced &traced, Members members,
                                        ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_TRACER_H
