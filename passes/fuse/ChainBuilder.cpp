//===- ChainBuilder.cpp - Building a chain from its members ---------------===//

#include "passes/fuse/ChainBuilder.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class ChainBuilder : Tracer {
public:
  ChainBuilder(const ChainMembers &chain, ShapeAnalysis &shapes)
      : Tracer(chain.ops, chain.last->getResult(0), chain.second, shapes),
        chain(chain), inner(addSummedLoop(chain.first)) {}

  std::variant<Traced, StringRef> build() {
    if (!trace(whole))
      return streamer.obstacle;
    SmallVector<Read, 3> results = {whole};
    for (auto [statistic, reduction] : chain.statistics) {
      std::optional<Indexing> indexing;
      if (traced[reduction].size() == 1)
        indexing = space.reshape(traced[reduction][0].first,
                                 shapes.getSizes(statistic));
      Value element = indexing ? trace({statistic, *indexing}) : Value();
      if (!element || !isStatistic(element))
        return "what lies between them is also used elsewhere";
      results.push_back({statistic, *indexing});
    }
    std::unique_ptr<Block> body = finish(results);
    if (!body)
      return streamer.obstacle;
    if (!areInLine(*body, space.getLoops()))
      return "a product sums no columns of the one before";
    return emit(std::move(body), results);
  }

private:
  /// Whether just the rhs of each product brings in the loop that the next one
  /// sums.
  bool areInLine(Block &body, const LoopList &loops) const {
    SmallVector<DotOp, 2> tails = Chain::match(body)->tails;
    auto dots = llvm::to_vector(body.getOps<DotOp>());
    for (auto [index, tail] : llvm::enumerate(tails)) {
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

  Value traceProduct(MatmulOpInterface op, Indexing loops) override {
    return op == chain.first    ? traceFirst(loops)
           : op == chain.second ? traceSecond(loops)
                                : traceTail(op, loops);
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
    return streamer.gather(
        table,
        streamer.addArgument(IntegerType::get(loc.getContext(), 32), true));
  }

  Value traceReduction(ReduceOp op, const Read &read) override {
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

  Value traceFirst(Indexing loops) {
    loops.push_back({inner});
    if (std::exchange(hasFirst, true))
      return streamer.refuse(
          "it reads the first product at two different indices");
    std::optional<Factors> factors = findFactors(chain.first, loops);
    if (!factors)
      return {};
    Value left = addArgument(factors->queries),
          right = addStreamedFactor(factors->keys, {inner});
    return streamer.multiply(inner, left, right, factors->scale,
                             getElementTypeOrSelf(chain.first->getResult(0)));
  }

  Value traceSecond(Indexing loops) {
    bool onRight =
        members.contains(chain.second->getOperand(1).getDefiningOp());
    LoopList columns = space.getLeaves(loops.end()[onRight ? -2 : -1]);
    space.keepWhole(columns);
    loops.push_back({streamed});
    Value weights = trace(getOperand(chain.second, onRight, loops));
    if (!weights)
      return {};
    Read values = getOperand(chain.second, !onRight, loops);
    findFactor(values, inner);
    return streamer.weigh(weights, addStreamedFactor(values, columns),
                          getElementTypeOrSelf(chain.second->getResult(0)));
  }

  Value traceTail(MatmulOpInterface op, Indexing loops) {
    unsigned loop = addSummedLoop(op);
    loops.push_back({loop});
    Value lhs = trace(getOperand(op, 0, loops));
    if (!lhs)
      return {};
    Read rhs = getOperand(op, 1, loops);
    findFactor(rhs, inner);
    return streamer.addTail(loop, lhs, addArgument(rhs),
                            getElementTypeOrSelf(op->getResult(0)));
  }

  const ChainMembers &chain;
  /// The loop that the first product sums.
  unsigned inner;
  bool hasFirst = false;
};
} // namespace

std::variant<Traced, StringRef> bmm::buildChain(const ChainMembers &members,
                                                ShapeAnalysis &shapes) {
  return ChainBuilder(members, shapes).build();
}
