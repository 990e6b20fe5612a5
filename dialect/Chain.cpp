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

std::optional<Chain> Chain::match(Block &body) {
  auto dots = llvm::to_vector(body.getOps<DotOp>());
  if (dots.size() != 2 || dots[0].getLoop() == dots[1].getLoop() ||
      dots[0].getLhs().getType() != dots[1].getLhs().getType())
    return std::nullopt;
  Chain chain{dots[0], dots[1]};
  for (auto [number, factor] :
       llvm::zip(chain.factors,
                 std::array<Value, 3>{dots[0].getLhs(), dots[0].getRhs(),
                                      dots[1].getRhs()})) {
    if (!isa<BlockArgument>(factor) || !factor.hasOneUse())
      return std::nullopt;
    number = cast<BlockArgument>(factor).getArgNumber();
  }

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
  llvm::SetVector<Value> reached(values.begin(), values.end());
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op)
      inputs.set(cast<BlockArgument>(reached[next]).getArgNumber());
    else if (!isa<DotOp, AcrossOp>(op))
      reached.insert_range(op->getOperands());
  }
  return inputs;
}

FailureOr<Chain> bmm::verifyChainForm(Block &body) {
  if (std::optional<Chain> chain = Chain::match(body);
      chain && body.getOps<LookupOp>().empty() &&
      body.getOps<UpdateOp>().empty())
    return *chain;
  return body.getParentOp()->emitOpError(
      "must have the form of a chain, which bmm.dot describes, and no table");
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

LogicalResult bmm::verifyChain(FusedOp op) {
  if (!op.getFactors().empty())
    return op.emitOpError("a chain's factors are among its inputs");
  FailureOr<Chain> chain = verifyChainForm(*op.getBody());
  if (failed(chain))
    return failure();
  uint64_t depth = chain->inner.getLoop(), streamed = chain->outer.getLoop();
  if (std::max(depth, streamed) >= op.getNumOwnLoops())
    return op.emitOpError("has no such loop for a bmm.dot");

  DenseMap<Value, SmallBitVector> varies = op.findVariation();
  auto [lhs, rhs, values] = chain->factors;
  for (BlockArgument input : op.getBody()->getArguments()) {
    unsigned number = input.getArgNumber();
    if (varies[input][depth] != (number == lhs || number == rhs) ||
        (llvm::is_contained(chain->factors, number) &&
         varies[input][streamed] == (number == lhs)))
      return op.emitOpError("just the first product's factors follow its loop, "
                            "and just the two rhs of all factors the second's");
  }
  if (WindowOp window = chain->window)
    for (Value bound : window->getOperands().slice(1, 3))
      if (varies[bound][streamed])
        return window.emitOpError("needs one range for a whole row");

  if (op.getParts() && !op.getParts()->empty() &&
      failed(verifyParts(op, *chain)))
    return failure();
  SmallVector<AffineMap> maps = op.getLoopMaps();
  for (auto [value, map] :
       llvm::zip(op.getBody()->getTerminator()->getOperands(),
                 llvm::drop_begin(maps, op.getNumOperands())))
    for (unsigned loop : llvm::seq(op.getNumOwnLoops())) {
      bool summed = loop == depth || loop == streamed,
           followed = map.isFunctionOfDim(loop);
      if (summed ? followed || varies[value][loop]
                 : !followed && (varies[value][loop] ||
                                 op.getNumLoops() == op.getNumOwnLoops()))
        return op.emitOpError(
            "a chain's results follow all loops but the two that it sums");
    }
  return success();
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
