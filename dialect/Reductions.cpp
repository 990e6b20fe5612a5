//===- Reductions.cpp - The reductions in a fused op's region -------------===//

#include "dialect/Ops.h"

using namespace mlir;
using namespace mlir::bmm;

bool bmm::isFold(AcrossOp across) {
  auto op = dyn_cast_or_null<FusedOp>(across->getParentOp());
  if (!op || across->getBlock() != op.getBody())
    return false;
  if (!op.getFactors().empty())
    return true;
  auto dots = op.getBody()->getOps<DotOp>();
  if (dots.empty())
    return across.getLoops() !=
           (*op.getBody()->getOps<AcrossOp>().begin()).getLoops();
  return !across.getValue().getDefiningOp<DotOp>() &&
         llvm::none_of(dots, [&](DotOp dot) {
           return !isa<BlockArgument>(dot.getLhs()) &&
                  llvm::is_contained(across.getLoops(), int64_t(dot.getLoop()));
         });
}

Operation *FusedOp::getFold(unsigned result) {
  auto across = skipFloatCasts(getBody()->getTerminator()->getOperand(result))
                    .getDefiningOp<AcrossOp>();
  return across && isFold(across) ? across : nullptr;
}

bool FusedOp::hasFolds() {
  return llvm::any_of(getBody()->getOps<AcrossOp>(), isFold);
}

WithinOp bmm::findWithin(Block &body) {
  auto all = body.getOps<WithinOp>();
  return all.empty() ? nullptr : *all.begin();
}

bool bmm::isOfRuns(Value value) {
  llvm::SetVector<Value> reached(llvm::from_range, ArrayRef(value));
  bool found = false;
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op || isa<AcrossOp>(op))
      return false;
    if (isa<WithinOp>(op))
      found = true;
    else
      reached.insert_range(op->getOperands());
  }
  return found;
}

LogicalResult WithinOp::verify() {
  if (!isLength(int64_t(getLength())))
    return emitOpError("needs a power of two from 16 to 128 as its length");
  WithinOp first = findWithin(*(*this)->getBlock());
  if (first.getLength() != getLength() || first.getLoop() != getLoop())
    return emitOpError("needs the length and loop of the others in its region");
  llvm::SetVector<Operation *> later(llvm::from_range, (*this)->getUsers());
  for (size_t next = 0; next < later.size(); ++next)
    later.insert_range(later[next]->getUsers());
  if (llvm::any_of(later, llvm::IsaPred<AcrossOp, DotOp, UpdateOp>))
    return emitOpError("cannot be read by a bmm.across, dot or update");
  return success();
}

static bool isOnlyYielded(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<YieldOp>(user) ||
           (isa<arith::TruncFOp, arith::ExtFOp>(user) && isOnlyYielded(user));
  });
}

static LogicalResult verifyAcross(FusedOp op, AcrossOp across) {
  SmallVector<SmallVector<OperandDim>> followers = getLoopFollowers(op);
  llvm::SmallDenseSet<int64_t> seen;
  if ((across.getLoops().empty() && !(op.getParts() && isFold(across))) ||
      !llvm::all_of(across.getLoops(), [&](int64_t loop) {
        return size_t(loop) < followers.size() && !followers[loop].empty() &&
               seen.insert(loop).second;
      }))
    return across.emitOpError("needs distinct loops that an operand follows");
  if (op.getFactors().empty() && !op.isChain()) {
    ArrayRef<int64_t> row =
        (*op.getBody()->getOps<AcrossOp>().begin()).getLoops();
    if (row.size() > 1 ||
        (isFold(across) && (seen.contains(row[0]) || !isOnlyYielded(across))))
      return across.emitOpError("must reduce the one loop that all others do, "
                                "or be a fold of others");
  } else if (!isOnlyYielded(across) || (!op.isProduct() && !op.isChain())) {
    return across.emitOpError(
        "can only end the epilogue of a product of two factors");
  }
  return success();
}

static LogicalResult verifyRuns(FusedOp op, WithinOp within) {
  auto reductions = op.getBody()->getOps<AcrossOp>();
  uint64_t loop = within.getLoop();
  if (op.isProduct()
          ? op.getParts() && op.getPartsOf(op.getNumLoops() - 1) &&
                op.getPartsOf(op.getNumLoops() - 1).getMost()
          : !op.getFactors().empty() || op.isChain() || reductions.empty() ||
                (*reductions.begin()).getLoops()[0] != int64_t(loop))
    return within.emitOpError("needs a whole product, or a row op's row");
  if (loop >= op.getNumOwnLoops() || !op.getRegionLoops()[loop] ||
      op.getStaticSizes()[loop] < 1 ||
      op.getStaticSizes()[loop] % int64_t(within.getLength()))
    return within.emitOpError(
        "needs a loop of the results, whose static size it divides");
  int64_t runs = op.getStaticSizes()[loop] / int64_t(within.getLength());
  for (auto [result, value, map] :
       llvm::zip(op.getResults(), op.getBody()->getTerminator()->getOperands(),
                 llvm::drop_begin(op.getLoopMaps(), op.getNumOperands()))) {
    if (llvm::none_of(map.getResults(), llvm::IsaPred<AffineBinaryOpExpr>))
      continue;
    unsigned dim = llvm::find(map.getResults(), within.getRun()) -
                   map.getResults().begin();
    if (dim == map.getNumResults() || !isOfRuns(value) ||
        getTensorType(result).getDimSize(dim) != runs ||
        map.dropResult(dim).isFunctionOfDim(loop) ||
        llvm::any_of(map.dropResult(dim).getResults(),
                     llvm::IsaPred<AffineBinaryOpExpr>))
      return op.emitOpError("a result with a digit has an element for each run "
                            "of a bmm.within, and is computed from such alone");
  }
  return success();
}

static LogicalResult verifyParts(FusedOp op, unsigned loop) {
  PartsAttr parts = op.getPartsOf(loop);
  auto results = llvm::filter_to_vector(
      llvm::seq(op.getNumResults()),
      [&](unsigned result) { return op.findPartLoop(result) == loop; });
  for (unsigned index = 0; index < op.getMaps().size(); ++index)
    if (op.getLoopMaps()[index].isFunctionOfDim(loop) &&
        !llvm::is_contained(results, index - op.getNumOperands()))
      return op.emitOpError("an operand follows no loop of parts, and a "
                            "result at most one");
  if (parts.getMost()) {
    SmallVector<int64_t> summed;
    if (std::optional<unsigned> k = op.findSummedLoop())
      summed.push_back(*k);
    if (parts.getOf().asArrayRef() != ArrayRef(summed) ||
        op.getFactors().empty() || results.size() != op.getNumResults() ||
        !op.getInputs().empty() || !op.getBody()->getOps<AcrossOp>().empty())
      return op.emitOpError("parts of a sum are those of the summed loop, for "
                            "all results, with no inputs and no bmm.across");
    return success();
  }
  AcrossOp across;
  if (results.size() == 1)
    across = op.getBody()
                 ->getTerminator()
                 ->getOperand(results[0])
                 .getDefiningOp<AcrossOp>();
  if (!across || !isFold(across) || !across->hasOneUse() ||
      across.getLoopsAttr() != parts.getOf())
    return op.emitOpError("parts with no `most` belong to one result, which "
                          "alone yields a bmm.across of their loops");
  return success();
}

LogicalResult bmm::verifyReductions(FusedOp op) {
  for (AcrossOp across : op.getBody()->getOps<AcrossOp>())
    if ((!op.isChain() || isFold(across)) && failed(verifyAcross(op, across)))
      return failure();
  if (WithinOp within = findWithin(*op.getBody());
      within && failed(verifyRuns(op, within)))
    return failure();
  // A chain checks the parts of its streamed loop.
  if (!op.isChain() || op.hasFolds())
    for (unsigned loop : llvm::seq(op.getNumOwnLoops(), op.getNumLoops()))
      if (failed(verifyParts(op, loop)))
        return failure();
  return success();
}
