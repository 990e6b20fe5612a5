//===- BraidBuilder.cpp - Building a braid from its products --------------===//
//
// All outer products are given the same batch, rows and columns. If that makes
// them read the inner ones alike, they share those.
//
//===----------------------------------------------------------------------===//

#include "passes/fuse/BraidBuilder.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class BraidBuilder : Tracer {
public:
  BraidBuilder(ArrayRef<MatmulOpInterface> outers, Members &all,
               ShapeAnalysis &shapes)
      : Tracer(all, outers[0]->getResult(0), outers[0], shapes), all(all),
        outers(outers), earliest(*llvm::min_element(
                            all, std::mem_fn(&Operation::isBeforeInBlock))) {
    for (MatmulOpInterface outer : outers)
      sides.push_back(all.contains(outer.getRhs().getDefiningOp()));
    rows = whole.indexing.end()[sides[0] ? -1 : -2];
    columns = whole.indexing.end()[sides[0] ? -2 : -1];
    space.keepWhole(columns);
  }

  std::variant<Traced, StringRef> build(Value tap) {
    SmallVector<Read, 2> sums, results;
    for (auto [outer, side] : llvm::zip(outers, sides)) {
      Read &sum = sums.emplace_back(outer->getResult(0), whole.indexing);
      if (side != sides[0])
        std::swap(sum.indexing.end()[-1], sum.indexing.end()[-2]);
      if (!hasSizes(outer, sum.indexing))
        return "their sizes differ";
      Read factor = getOperand(outer, !side, withStreamed(sum.indexing));
      findFactor(factor, columns[0]);
      values.push_back(factor);
      results.push_back(addEpilogue(sum));
    }
    if (!groups.empty() &&
        (groups.size() < outers.size() || !llvm::all_equal(groups)))
      return "their groups differ";

    // All weights come before the first outer product.
    for (auto [outer, side, sum] : llvm::zip(outers, sides, sums))
      if (!weights.emplace_back(
              trace(getOperand(outer, side, withStreamed(sum.indexing)))))
        return streamer.obstacle;
    if (auto read = traced.find(tap);
        read != traced.end() && read->second.size() == 1 &&
        space.flatten(read->second[0].first).back() == streamed &&
        isArithmeticFloat(getElementTypeOrSelf(tap)) &&
        !getElementTypeOrSelf(tap).isF64())
      results.push_back({tap, read->second[0].first});
    std::unique_ptr<Block> body = finish(results);
    if (!body)
      return streamer.obstacle;
    return emit(std::move(body), results);
  }

private:
  Indexing withStreamed(Indexing loops) const {
    loops.push_back({streamed});
    return loops;
  }

  bool hasSizes(MatmulOpInterface outer, const Indexing &loops) const {
    return getElementTypeOrSelf(outer.getLhs()) == factorType &&
           llvm::equal(shapes.getLoopSizes(outer), withStreamed(loops),
                       [&](AffineExpr size, const LoopList &own) {
                         return own.empty() ? size == 1
                                            : size == space.getSize(own[0]);
                       });
  }

  bool isLarge(const Read &read) const override {
    return follows(read, streamed) &&
           llvm::any_of(space.getLeaves(rows),
                        [&](unsigned row) { return follows(read, row); });
  }

  //===--------------------------------------------------------------------===//
  // Forwards, through an epilogue
  //===--------------------------------------------------------------------===//

  /// Whether nothing that the braid gives can reach `tensor`.
  bool isEarlier(Value tensor) const {
    while (isView(tensor.getDefiningOp()))
      tensor = tensor.getDefiningOp()->getOperand(0);
    Operation *source = tensor.getDefiningOp();
    return !source || source->getBlock() != earliest->getBlock() ||
           source->isBeforeInBlock(earliest);
  }

  /// The indexing of the result of `user`, if it can follow `read`. A sum over
  /// a loop of the batch can, as long as `isPlain`.
  std::optional<Indexing> follow(Operation *user, const Read &read,
                                 bool isPlain) {
    Extents sizes = shapes.getSizes(user->getResult(0));
    if (auto transpose = dyn_cast<TransposeOp>(user))
      return applyPermutation(read.indexing, transpose.getPermutation());
    if (isa<ReshapeOp>(user)) {
      IterationSpace trial = space;
      std::optional<Indexing> indexing = trial.reshape(read.indexing, sizes);
      if (indexing)
        space = trial;
      return indexing;
    }
    if (auto reduce = dyn_cast<ReduceOp>(user)) {
      Indexing kept = read.indexing;
      LoopList group = space.getLeaves(kept[reduce.getDimension()]);
      if (!isPlain || reduce.getCombiner() != Combiner::Add ||
          group.size() != 1 ||
          llvm::is_contained(space.flatten({rows, columns}), group[0]))
        return std::nullopt;
      space.keepWhole(group);
      groups.push_back(group[0]);
      kept.erase(kept.begin() + reduce.getDimension());
      return kept;
    }
    if (isa<PointwiseOp>(user) && sizes == shapes.getSizes(read.tensor) &&
        llvm::all_of(user->getOperands(), [&](Value operand) {
          return operand == read.tensor || isEarlier(operand);
        }))
      return read.indexing;
    return std::nullopt;
  }

  /// Makes members of the ops that can follow `sum`, and returns the last.
  Read addEpilogue(Read sum) {
    Read last = sum;
    SmallVector<Operation *> ops = {sum.tensor.getDefiningOp()};
    all.insert(ops[0]);
    for (bool isPlain = true; sum.tensor.hasOneUse();) {
      Operation *user = ops.emplace_back(*sum.tensor.user_begin());
      std::optional<Indexing> indexing =
          canJoinChain(user) && user->getBlock() == earliest->getBlock()
              ? follow(user, sum, isPlain)
              : std::nullopt;
      if (!indexing)
        break;
      sum = {user->getResult(0), *indexing};
      isPlain &= isView(user);
      // A kernel writes whole rows best.
      if (!isView(user) || (isa<TransposeOp>(user) &&
                            space.flatten(*indexing).back() == columns[0])) {
        last = sum;
        all.insert_range(ops);
      }
    }
    return last;
  }

  //===--------------------------------------------------------------------===//
  // Backwards
  //===--------------------------------------------------------------------===//

  bool isSame(const Read &a, const Read &b) const {
    return a.tensor == b.tensor && space.isSame(a.indexing, b.indexing);
  }

  Value traceProduct(MatmulOpInterface op, Indexing loops) override {
    Type type = getElementTypeOrSelf(op->getResult(0));
    const MatmulOpInterface *outer = llvm::find(outers, op);
    if (outer == outers.end())
      return traceInner(op, loops, type);
    size_t number = outer - outers.begin();
    Value rhs = shared[number] ? shared[number] : addArgument(values[number]);
    // A group's sum is rounded only once.
    Value sum = streamer.addTail(streamed, weights[number], rhs,
                                 Float32Type::get(op.getContext()));
    if (!groups.empty())
      return streamer.addUp(groups[0], sum);
    return streamer.convert(sum, type);
  }

  Value traceReduction(ReduceOp op, const Read &read) override {
    Indexing loops = read.indexing;
    loops.push_back({groups[0]});
    return streamer.convert(trace(getOperand(op, 0, loops)),
                            op.getType().getElementType());
  }

  /// Its loop is that of the columns, if its keys are then some values too.
  Value traceInner(MatmulOpInterface op, Indexing loops, Type type) {
    if (!inners.insert(op).second || inners.size() > kMaxStrands)
      return streamer.refuse("they need more than two products before them");
    loops.push_back(columns);
    std::optional<Factors> factors;
    if (shapes.getLoopSizes(op).back() == space.getSize(columns[0]))
      factors = findFactors(op, loops);
    size_t number =
        llvm::find_if(values,
                      [&](const Read &each) {
                        return factors && isSame(each, factors->keys);
                      }) -
        values.begin();
    bool shares = number < values.size() && !shared[number];
    if (!shares) {
      loops.back() = {addSummedLoop(op)};
      factors = findFactors(op, loops);
    }
    if (!factors)
      return {};
    Value lhs = addArgument(factors->queries), rhs = addArgument(factors->keys);
    if (shares)
      shared[number] = rhs;
    return streamer.multiply(loops.back()[0], lhs, rhs, factors->scale, type);
  }

  Members &all;
  ArrayRef<MatmulOpInterface> outers;
  Operation *earliest;
  LoopList rows, columns;
  /// For each outer product: whether its weights are its rhs, their element,
  /// its other factor, and the keys' argument if that is one.
  SmallVector<bool, 2> sides;
  SmallVector<Value, 2> weights;
  SmallVector<Read, 2> values;
  std::array<Value, kMaxStrands> shared;
  /// The loops that epilogues sum.
  LoopList groups;
  SmallPtrSet<Operation *, 2> inners;
};
} // namespace

std::variant<Traced, StringRef>
bmm::buildBraid(ArrayRef<MatmulOpInterface> outers, Members &members, Value tap,
                ShapeAnalysis &shapes) {
  return BraidBuilder(outers, members, shapes).build(tap);
}
