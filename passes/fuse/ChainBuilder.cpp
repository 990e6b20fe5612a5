//===- ChainBuilder.cpp - Building a chain from its members ---------------===//
//
// One walk, backwards from the last member. It asks for a tensor's element at
// some loops, and so for its operands' elements. It goes on behind the views of
// what it reads, so that nothing need be repeated or copied for it.
//
//===----------------------------------------------------------------------===//

#include "passes/fuse/ChainBuilder.h"

#include "passes/analysis/Traits.h"
#include "passes/fuse/Gathers.h"
#include "passes/fuse/Group.h"
#include "passes/fuse/Streaming.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// A tensor, at some loops.
struct Read {
  Value tensor;
  Indexing indexing;
  /// If the tensor is gathered: whether the chain reads its table, or the
  /// numbers of its rows.
  std::optional<Gather> gather;
  bool isTable = false;
};

class ChainBuilder {
public:
  ChainBuilder(const ChainMembers &members, ShapeAnalysis &shapes)
      : members(members), shapes(shapes),
        b(FusedLoc::get(members.last->getContext(),
                        llvm::map_to_vector(members.ops,
                                            std::mem_fn(&Operation::getLoc))),
          members.last),
        result{members.last->getResult(0),
               llvm::map_to_vector<4>(
                   shapes.getSizes(members.last->getResult(0)),
                   [&](AffineExpr size) { return space.addLoop(size); })},
        streamed(addSummedLoop(members.second)),
        inner(addSummedLoop(members.first)), streamer(b.getLoc(), streamed) {}

  std::variant<FusedOp, StringRef> build() {
    Value element = trace(result);
    if (!element)
      return streamer.obstacle;
    LoopList loops = space.getLoops();
    if (!llvm::all_of(loops, [&](unsigned loop) {
          return llvm::any_of(reads,
                              [&](Read &read) { return follows(read, loop); });
        }))
      return "its result only repeats along a loop";
    if (reads.size() > Group::kMaxInputs || loops.size() > kMaxLoops)
      return "it has too many inputs or loops";
    std::unique_ptr<Block> body = streamer.finish(element, [&](int64_t loop) {
      return llvm::find(loops, loop) - loops.begin();
    });
    if (!body)
      return streamer.obstacle;
    if (body->getOperations().size() > kMaxScalarOps)
      return "its code is too long";
    if (!areInLine(*body, loops))
      return "a product sums no columns of the one before";
    return emit(std::move(body));
  }

private:
  /// They bound a kernel's parameters, and the time to compile it.
  static constexpr size_t kMaxLoops = 10, kMaxScalarOps = 160;

  unsigned addSummedLoop(MatmulOpInterface product) {
    LoopList loop = space.addLoop(shapes.getLoopSizes(product).back());
    space.keepWhole(loop);
    return loop[0];
  }

  Type getFactorType() const {
    return getElementTypeOrSelf(members.second->getOperand(0));
  }

  bool follows(const Read &read, unsigned loop) const {
    return llvm::is_contained(space.flatten(read.indexing), loop);
  }

  /// Whether just the rhs of each product brings in the loop that the next one
  /// sums.
  bool areInLine(Block &body, const LoopList &loops) const {
    Chain chain = *Chain::match(body);
    auto dots = llvm::to_vector(body.getOps<DotOp>());
    for (auto [index, tail] : llvm::enumerate(chain.tails)) {
      auto isFollowedBy = [&](Value value) {
        llvm::SmallBitVector sources = getSourceArguments(value);
        return llvm::any_of(sources.set_bits(), [&](unsigned input) {
          return follows(reads[input], loops[tail.getLoop()]);
        });
      };
      DotOp before = dots[index + 1];
      if (isFollowedBy(before.getLhs()) || !isFollowedBy(before.getRhs()) ||
          !isFollowedBy(tail.getRhs()))
        return false;
    }
    return true;
  }

  Value trace(const Read &read) {
    for (auto &[indexing, element] : traced[read.tensor])
      if (space.isSame(indexing, read.indexing))
        return element;
    Value element = compute(read);
    if (element)
      traced[read.tensor].emplace_back(read.indexing, element);
    return element;
  }

  Value compute(const Read &read) {
    Operation *op = read.tensor.getDefiningOp();
    bool isMember = members.ops.contains(op);
    if (std::optional<Read> source = lookBehind(read))
      return trace(*source);
    if (auto pointwise = dyn_cast_or_null<PointwiseOp>(op);
        pointwise && (isMember || isWorthRecomputing(pointwise, read)))
      return tracePointwise(pointwise, read.indexing);
    if (!isMember)
      return addArgument(read);
    if (op == members.first)
      return traceFirst(read.indexing);
    if (op == members.second)
      return traceSecond(read.indexing);
    if (auto tail = dyn_cast<MatmulOpInterface>(op))
      return traceTail(tail, read.indexing);
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return traceReduction(reduce, read);
    return streamer.refuse("a reshape between them mixes their loops");
  }

  /// The same element of the input, if `read` is of a view that loops can
  /// follow.
  std::optional<Read> lookBehind(const Read &read) {
    Operation *view = read.tensor.getDefiningOp();
    if (!isView(view) || isa<SliceOp>(view))
      return std::nullopt;
    Read source{view->getOperand(0)};
    if (auto broadcast = dyn_cast<BroadcastOp>(view)) {
      for (auto [size, dim] : llvm::zip(getTensorType(source.tensor).getShape(),
                                        broadcast.getDimensions()))
        source.indexing.push_back(size == 1 ? LoopList() : read.indexing[dim]);
      return source;
    }
    IterationSpace trial = space;
    std::optional<Indexing> indexing =
        invertView(view, read.indexing, trial, shapes);
    if (!indexing)
      return std::nullopt;
    space = trial;
    source.indexing = *indexing;
    return source;
  }

  Value addArgument(const Read &read) {
    reads.push_back(read);
    return streamer.addArgument(getElementTypeOrSelf(read.tensor),
                                follows(read, streamed));
  }

  /// The keys or the values, whose rows may be gathered along the streamed
  /// loop.
  Value addStreamedFactor(Read read, const LoopList &row) {
    std::optional<Gather> gather = Gather::match(read.tensor, shapes);
    if (!gather || !space.isSame({read.indexing.back()}, {row}))
      return addArgument(read);
    reads.push_back({read.tensor, {{}, row}, gather, /*isTable=*/true});
    Value table = streamer.addArgument(
        getArgumentType(getElementTypeOrSelf(read.tensor), 1), false);
    read.indexing.back() = {};
    reads.push_back({read.tensor, read.indexing, gather});
    return streamer.gather(table, streamer.addArgument(b.getI32Type(), true));
  }

  static Read getOperand(LoopNestOpInterface op, unsigned number,
                         const Indexing &loops) {
    return {op->getOperand(number), compose(op.getLoopMaps()[number], loops)};
  }

  /// Masks and indices are, and so is whatever short formula spares a tensor as
  /// large as the scores.
  bool isWorthRecomputing(PointwiseOp op, const Read &read) {
    constexpr int64_t kCheap = 6, kMaxRecomputed = 24;
    auto isInteger = [](Value tensor) {
      return getElementTypeOrSelf(tensor).isInteger();
    };
    return countOps(op.getBody()) <= kCheap &&
           op.getBody()->getOps<LookupOp>().empty() &&
           (isInteger(op) || llvm::all_of(op.getInputs(), isInteger) ||
            (follows(read, streamed) &&
             space.flatten(read.indexing).size() > 1 && op->hasOneUse())) &&
           ++recomputed <= kMaxRecomputed;
  }

  Value tracePointwise(PointwiseOp op, const Indexing &loops) {
    SmallVector<Value> elements;
    for (unsigned number : llvm::seq(op->getNumOperands()))
      if (!elements.emplace_back(trace(getOperand(op, number, loops))))
        return {};
    return streamer.apply(op, elements);
  }

  Value traceReduction(ReduceOp op, const Read &read) {
    if (shapes.getLoopSizes(op).back() != space.getSize(streamed) ||
        follows(read, streamed))
      return streamer.refuse(
          "a reduction between them is not along the second one's sum");
    Indexing loops = read.indexing;
    loops.push_back({streamed});
    Value term = trace(getOperand(op, 0, loops));
    return term ? streamer.reduce(op.getCombiner(), term,
                                  op.getType().getElementType())
                : Value();
  }

  /// Moves `read` behind all views that keep the summed loops. With a `scale`,
  /// it also moves behind a widening or a constant factor, which that takes.
  void findFactor(Read &read, double *scale = nullptr) {
    while (true) {
      std::optional<Read> source = lookBehind(read);
      double factor = 1;
      if (auto op = read.tensor.getDefiningOp<PointwiseOp>();
          op && scale && op->getNumOperands() == 1) {
        Value element;
        std::tie(element, factor) =
            peelScale(op.getBody()->getTerminator()->getOperand(0));
        if (isa<BlockArgument>(element) && isHalf(element.getType()) &&
            element.getType() == getFactorType() &&
            (op.getType().getElementType().isF32() ||
             op.getType().getElementType() == element.getType()))
          source = getOperand(op, 0, read.indexing);
      }
      if (!source ||
          llvm::any_of(ArrayRef({inner, streamed}), [&](unsigned loop) {
            return follows(read, loop) != follows(*source, loop);
          }))
        return;
      read = *source;
      if (scale)
        *scale *= factor;
    }
  }

  Value traceFirst(Indexing loops) {
    loops.push_back({inner});
    Read lhs = getOperand(members.first, 0, loops),
         rhs = getOperand(members.first, 1, loops);
    if (follows(lhs, streamed) == follows(rhs, streamed))
      return streamer.refuse(
          "the second one sums no rows or columns of the first");
    if (follows(lhs, streamed))
      std::swap(lhs, rhs);
    double scale = 1;
    findFactor(lhs, &scale);
    findFactor(rhs, &scale);
    Type type = getFactorType();
    if (getElementTypeOrSelf(lhs.tensor) != type ||
        getElementTypeOrSelf(rhs.tensor) != type ||
        !std::isnormal(float(scale)))
      return streamer.refuse("their factors are not all of one type");
    Value left = addArgument(lhs), right = addStreamedFactor(rhs, {inner});
    return streamer.multiply(inner, left, right, scale,
                             getElementTypeOrSelf(members.first->getResult(0)));
  }

  Value traceSecond(Indexing loops) {
    bool onRight =
        members.ops.contains(members.second->getOperand(1).getDefiningOp());
    LoopList columns = space.getLeaves(loops.end()[onRight ? -2 : -1]);
    space.keepWhole(columns);
    loops.push_back({streamed});
    Value weights = trace(getOperand(members.second, onRight, loops));
    if (!weights)
      return {};
    Read values = getOperand(members.second, !onRight, loops);
    findFactor(values);
    return streamer.weigh(weights, addStreamedFactor(values, columns),
                          getElementTypeOrSelf(members.second->getResult(0)));
  }

  Value traceTail(MatmulOpInterface op, Indexing loops) {
    unsigned loop = addSummedLoop(op);
    loops.push_back({loop});
    Value lhs = trace(getOperand(op, 0, loops));
    if (!lhs)
      return {};
    Read rhs = getOperand(op, 1, loops);
    findFactor(rhs);
    return streamer.addTail(loop, lhs, addArgument(rhs),
                            getElementTypeOrSelf(op->getResult(0)));
  }

  FusedOp emit(std::unique_ptr<Block> body) {
    SmallVector<Value> inputs;
    SmallVector<AffineMap> maps;
    for (auto &[tensor, indexing, gather, isTable] : reads) {
      if (gather)
        tensor = isTable ? gather->createTable(b, shapes)
                         : gather->createRows(b, shapes);
      Expanded own = expand(space, shapes, tensor, indexing, isTable);
      inputs.push_back(shapes.reshape(b, tensor, own.sizes, own.shape));
      maps.push_back(own.map);
    }
    Expanded own = expand(space, shapes, result.tensor, result.indexing);
    maps.push_back(own.map);
    auto op = FusedOp::create(b, getTensorType(result.tensor).clone(own.shape),
                              ValueRange(), ValueRange(), inputs, maps);
    op.getRegion().push_back(body.release());
    (void)shapes.visit(op);
    return op;
  }

  const ChainMembers &members;
  ShapeAnalysis &shapes;
  ImplicitLocOpBuilder b;
  IterationSpace space;
  Read result;
  /// The loops that the second and the first product sum.
  unsigned streamed, inner;
  Streamer streamer;
  /// One for each argument of the region.
  SmallVector<Read, 0> reads;
  DenseMap<Value, SmallVector<std::pair<Indexing, Value>, 1>> traced;
  int64_t recomputed = 0;
};
} // namespace

std::variant<FusedOp, StringRef> bmm::buildChain(const ChainMembers &members,
                                                 ShapeAnalysis &shapes) {
  return ChainBuilder(members, shapes).build();
}
