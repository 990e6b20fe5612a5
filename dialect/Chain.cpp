//===- Chain.cpp - Two products in one region -----------------------------===//

#include "dialect/Chain.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;
using llvm::SmallBitVector;

/// Whether `weight` is `exp(score - peak)`, for the score that `peak` reduces.
static bool isPower(Value weight, AcrossOp peak) {
  auto power = weight.getDefiningOp<math::ExpOp>();
  auto below =
      power ? power.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
  return below && below.getLhs() == peak.getValue() && below.getRhs() == peak;
}

/// Folding may have dropped a cast, or have made both constants.
static bool areAlike(Value a, Value b) {
  return skipFloatCasts(a) == skipFloatCasts(b) ||
         (getFloatConstant(a) && getFloatConstant(b));
}

/// The number of `value`, if it is an argument with no other use.
static std::optional<unsigned> getOwnArgument(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || !argument.hasOneUse())
    return std::nullopt;
  return argument.getArgNumber();
}

SmallVector<Value> bmm::findLeaves(ValueRange values) {
  SmallVector<Value> leaves;
  llvm::SetVector<Value> reached(values.begin(), values.end());
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op || isa<DotOp, AcrossOp>(op))
      leaves.push_back(reached[next]);
    else
      reached.insert_range(op->getOperands());
  }
  return leaves;
}

bool bmm::isStatistic(Value value) {
  SmallVector<Value> leaves = findLeaves(value);
  return llvm::any_of(
             leaves,
             [](Value leaf) { return leaf.getDefiningOp<AcrossOp>(); }) &&
         llvm::none_of(leaves,
                       [](Value leaf) { return leaf.getDefiningOp<DotOp>(); });
}

static bool matchFactors(Chain &chain, ArrayRef<DotOp> dots) {
  SmallVector<Value> factors = {chain.inner.getLhs()};
  llvm::SmallDenseSet<uint64_t> loops;
  for (DotOp dot : dots) {
    factors.push_back(dot.getRhs());
    if (!loops.insert(dot.getLoop()).second ||
        dot.getRhs().getType() != factors[0].getType())
      return false;
  }
  for (auto [row, factor] : llvm::zip(chain.rows, llvm::drop_begin(factors)))
    if (auto lookup = factor.getDefiningOp<LookupOp>()) {
      auto index = dyn_cast<BlockArgument>(
          skipCast<arith::ExtSIOp>(lookup.getIndices().front()));
      if (lookup->getNumOperands() != 2 || lookup.getWrap() || !index ||
          !index.getType().isInteger(32) || !factor.hasOneUse())
        return false;
      row = index.getArgNumber();
      factor = lookup.getTable();
    }
  for (Value factor : factors)
    if (std::optional<unsigned> number = getOwnArgument(factor))
      chain.factors.push_back(*number);
  Block &body = *chain.inner->getBlock();
  return chain.factors.size() == factors.size() &&
         body.getOps<UpdateOp>().empty() &&
         llvm::range_size(body.getOps<LookupOp>()) ==
             size_t(2 - llvm::count(chain.rows, std::nullopt));
}

/// Whether what follows each tail needs no product or reduction before it.
static bool areTailsInLine(const Chain &chain, Block &body) {
  for (auto [index, tail] : llvm::enumerate(chain.tails)) {
    ValueRange later = index + 1 < chain.tails.size()
                           ? chain.tails[index + 1]->getOperands()
                           : body.getTerminator()->getOperands().drop_back(
                                 chain.countStatistics());
    for (Value leaf : findLeaves(later))
      if (leaf.getDefiningOp() && leaf.getDefiningOp() != tail)
        return false;
  }
  return true;
}

static Chain getChainOf(const Braid &braid) {
  Chain chain{.inner = braid.inners[0],
              .outer = braid.outers[0],
              .score = braid.weights[0],
              .window = braid.weights[0].getDefiningOp<WindowOp>(),
              .braid = braid,
              .factors = {braid.queries[0], braid.keys[0], braid.values[0]}};
  for (ArrayRef<unsigned> kind : {braid.queries, braid.keys, braid.values})
    llvm::append_range(chain.factors, kind.drop_front());
  return chain;
}

std::optional<Chain> Chain::match(Block &body) {
  if (std::optional<Braid> braid = Braid::match(body))
    return getChainOf(*braid);
  auto dots = llvm::to_vector(body.getOps<DotOp>());
  if (dots.size() < 2)
    return std::nullopt;
  Chain chain{.inner = dots[0],
              .outer = dots[1],
              .tails = {dots.begin() + 2, dots.end()}};
  if (!matchFactors(chain, dots) || !areTailsInLine(chain, body))
    return std::nullopt;

  Value weight = skipCast<arith::TruncFOp>(chain.outer.getLhs());
  for (AcrossOp across : body.getOps<AcrossOp>()) {
    bool sums = across.getCombiner() == Combiner::Add;
    if (std::exchange(sums ? chain.total : chain.peak, across) ||
        across.getLoops() != ArrayRef(int64_t(chain.outer.getLoop())) ||
        !across.getType().isF32() ||
        !(sums ? areAlike(across.getValue(), weight)
               : across.getCombiner() == Combiner::Max &&
                     isPower(weight, across)))
      return std::nullopt;
  }
  chain.score = chain.peak ? chain.peak.getValue() : weight;
  if (chain.score.getType().isF64())
    return std::nullopt;

  for (WindowOp window : body.getOps<WindowOp>()) {
    if (window.getResult() != chain.score ||
        !isa<BlockArgument>(window.getIndex()) ||
        getFloatConstant(window.getHidden()) != (chain.peak ? -INFINITY : 0))
      return std::nullopt;
    chain.window = window;
  }
  return chain;
}

SmallVector<Value, 2> Chain::getUnwindowed(bool plain) const {
  SmallVector<Value, 2> scores = getScores();
  for (Value &each : scores)
    if (auto own = each.getDefiningOp<WindowOp>())
      each = plain ? own.getPlain() : own.getGeneral();
  return scores;
}

size_t Chain::countStatistics() const {
  ValueRange results = inner->getBlock()->getTerminator()->getOperands();
  size_t count = 0;
  while (count + 1 < results.size() &&
         isStatistic(results[results.size() - 1 - count]))
    ++count;
  return braid ? 0 : count;
}

bool Chain::readsProduct(Value value) const {
  SmallBitVector sources = getSourceArguments(value);
  return llvm::any_of(getInners(), [&](DotOp dot) {
    return sources[cast<BlockArgument>(dot.getLhs()).getArgNumber()];
  });
}

bool Chain::hasHoles() const {
  return window && !matchPattern(WindowOp(window).getSolid(), m_One());
}

SmallVector<Value> Chain::getReductions() const {
  SmallVector<Value> values = {DotOp(outer)};
  for (AcrossOp across : {peak, total})
    if (across)
      values.push_back(across);
  return values;
}

SmallBitVector Chain::getInputs(ValueRange values) const {
  SmallBitVector inputs(inner->getBlock()->getNumArguments());
  for (Value leaf : findLeaves(values))
    if (auto argument = dyn_cast<BlockArgument>(leaf))
      inputs.set(argument.getArgNumber());
  return inputs;
}

FailureOr<Chain> bmm::verifyChainForm(Block &body) {
  if (std::optional<Chain> chain = Chain::match(body))
    return *chain;
  return body.getParentOp()->emitOpError(
      "must have the form of a chain, which bmm.dot describes");
}

FailureOr<DotOp> bmm::verifySideProduct(Block &body, unsigned sums) {
  auto dots = body.getOps<DotOp>();
  if (llvm::hasSingleElement(dots) && body.getOps<WindowOp>().empty() &&
      llvm::all_of((*dots.begin())->getOperands(), [&](Value factor) {
        return getOwnArgument(factor) >= sums;
      }))
    return *dots.begin();
  return body.getParentOp()->emitOpError(
      "may have one side product, of two inputs with no other use");
}

static LogicalResult verifyParts(FusedOp op, const Chain &chain) {
  unsigned loop = op.getNumOwnLoops();
  PartsAttr parts = op.getPartsOf(loop);
  auto streamed = int64_t(DotOp(chain.outer).getLoop());
  if (op.getParts()->size() != 1 || !parts.getMost() ||
      parts.getOf().asArrayRef() != ArrayRef(streamed) ||
      !llvm::equal(op.getBody()->getTerminator()->getOperands(),
                   chain.getReductions()) ||
      !getLoopFollowers(op)[loop].empty() ||
      !llvm::all_of(llvm::seq(op.getNumResults()), [&](unsigned result) {
        return op.findPartLoop(result).has_value();
      }))
    return op.emitOpError("a chain's parts are those of its streamed loop, and "
                          "it yields the reductions of each");
  return success();
}

/// The last results, if they are statistics, need follow only their own loops.
static LogicalResult verifyResults(FusedOp op, const Chain &chain,
                                   const SmallBitVector &summed,
                                   DenseMap<Value, SmallBitVector> &varies) {
  ValueRange values = op.getBody()->getTerminator()->getOperands();
  size_t whole = values.size() - chain.countStatistics();
  SmallVector<AffineMap> maps = op.getLoopMaps();
  for (auto [index, value] : llvm::enumerate(values))
    for (unsigned loop : llvm::seq(op.getNumOwnLoops())) {
      bool followed = maps[op.getNumOperands() + index].isFunctionOfDim(loop),
           repeats = index < whole && op.getNumLoops() == op.getNumOwnLoops();
      if (summed[loop] ? followed || varies[value][loop]
                       : !followed && (varies[value][loop] || repeats))
        return op.emitOpError(
            "a chain's results follow all loops but those that it sums");
    }
  return success();
}

LogicalResult bmm::verifyChain(FusedOp op) {
  FailureOr<Chain> chain = verifyChainForm(*op.getBody());
  if (failed(chain))
    return failure();
  SmallBitVector summed(op.getNumLoops());
  for (DotOp dot : op.getBody()->getOps<DotOp>()) {
    if (dot.getLoop() >= op.getNumOwnLoops())
      return dot.emitOpError("names no loop of its op");
    summed.set(dot.getLoop());
  }
  if (chain->braid)
    return verifyBraid(op, *chain->braid);

  DenseMap<Value, SmallBitVector> varies = op.findVariation();
  auto changesOnlyAlong = [&](Value value, ArrayRef<DotOp> dots) {
    SmallBitVector others = summed;
    for (DotOp dot : dots)
      others.reset(dot.getLoop());
    return !varies[value].anyCommon(others);
  };
  auto dots = llvm::to_vector(op.getBody()->getOps<DotOp>());
  for (auto [index, dot] : llvm::enumerate(dots)) {
    ArrayRef<DotOp> rest = ArrayRef(dots).drop_front(index);
    if (!varies[dot.getRhs()][dot.getLoop()] ||
        (!index && !varies[dot.getLhs()][dot.getLoop()]) ||
        (rest.size() > 1 && !varies[dot.getRhs()][DotOp(rest[1]).getLoop()]) ||
        !changesOnlyAlong(dot.getLhs(), dot) ||
        !changesOnlyAlong(dot.getRhs(), rest.take_front(2)))
      return dot.emitOpError(
          "needs an rhs that follows its loop and the next "
          "product's, and factors that follow no other such loop");
  }
  uint64_t streamed = chain->outer.getLoop();
  for (std::optional<unsigned> row : chain->rows)
    if (row && !changesOnlyAlong(op.getBody()->getArgument(*row), chain->outer))
      return op.emitOpError("gathers along the streamed loop alone");
  if (WindowOp window = chain->window)
    for (Value bound : window->getOperands().slice(1, 3))
      if (varies[bound][streamed])
        return window.emitOpError("needs one range for a whole row");

  if (op.getParts() && !op.getParts()->empty() &&
      failed(verifyParts(op, *chain)))
    return failure();
  return verifyResults(op, *chain, summed, varies);
}

Value bmm::expandWindow(WindowOp op) {
  using namespace arith;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value inside = AndIOp::create(
      b, CmpIOp::create(b, CmpIPredicate::sge, op.getIndex(), op.getFirst()),
      CmpIOp::create(b, CmpIPredicate::slt, op.getIndex(), op.getEnd()));
  Value score = SelectOp::create(
      b, inside,
      b.createOrFold<SelectOp>(op.getSolid(), op.getPlain(), op.getGeneral()),
      op.getHidden());
  op.replaceAllUsesWith(score);
  op.erase();
  return score;
}
