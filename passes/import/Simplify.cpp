//===- Simplify.cpp - From what producers emit to what we import ----------===//

#include "passes/import/Structured.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/AffineExprVisitor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;

/// A power with a constant exponent is a few multiplications.
static void expandPower(math::FPowIOp op) {
  APInt exponent;
  if (!matchPattern(op.getRhs(), m_ConstantInt(&exponent)) ||
      exponent.abs().ugt(64) || !isa<FloatType>(op.getType()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value one = arith::ConstantOp::create(b, b.getFloatAttr(op.getType(), 1));
  Value power = one, square = op.getLhs();
  for (uint64_t bits = exponent.abs().getZExtValue(); bits; bits >>= 1) {
    if (bits & 1)
      power = power == one ? square : arith::MulFOp::create(b, power, square);
    square = arith::MulFOp::create(b, square, square);
  }
  op.replaceAllUsesWith(
      exponent.isNegative() ? arith::DivFOp::create(b, one, power) : power);
  op.erase();
}

/// A reduction of its own for one result of `op`; null if that reads another.
static linalg::GenericOp isolate(linalg::GenericOp op, unsigned result) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  unsigned inputs = op.getNumDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps[inputs] = maps[inputs + result];
  maps.truncate(inputs + 1);
  auto alone = linalg::GenericOp::create(
      b, op.getResult(result).getType(), op.getInputs(),
      op.getOutputs()[result], maps, op.getIteratorTypesArray());
  IRMapping mapping;
  op.getRegion().cloneInto(&alone.getRegion(), mapping);
  Block &body = *alone.getBody();
  Operation *yield = body.getTerminator();
  yield->setOperands(yield->getOperand(result));
  eraseUnusedOps(body);

  auto isOther = [&, own = body.getArgument(inputs + result)](BlockArgument x) {
    return x.getArgNumber() >= inputs && x != own;
  };
  if (llvm::any_of(body.getArguments(), [&](BlockArgument x) {
        return isOther(x) && !x.use_empty();
      })) {
    alone.erase();
    return {};
  }
  body.eraseArguments(isOther);
  return alone;
}

/// An argmax that nobody uses, as beside torch-mlir's maximum, so goes away.
static void separateResults(linalg::GenericOp op) {
  for (OpResult result : op.getResults())
    if (!result.use_empty())
      if (linalg::GenericOp alone = isolate(op, result.getResultNumber()))
        result.replaceAllUsesWith(alone.getResult(0));
  if (op->use_empty())
    op.erase();
}

/// An assertion before a `tensor.extract` fails by way of that op's index.
/// torch-mlir also asserts that it takes no reciprocal of 0, which we can.
static void foldAssertions(Block &body) {
  for (auto check : llvm::make_early_inc_range(body.getOps<cf::AssertOp>())) {
    if (check.getMsg() == "unimplemented: tensor with zero element") {
      check.erase();
      continue;
    }
    tensor::ExtractOp extract;
    for (Operation *op = check; op && !extract; op = op->getNextNode())
      extract = dyn_cast<tensor::ExtractOp>(op);
    if (!extract)
      return;
    for (OpOperand &index : extract.getIndicesMutable())
      if (!index.get().getDefiningOp<linalg::IndexOp>()) {
        ImplicitLocOpBuilder b(check.getLoc(), extract);
        index.set(
            arith::SelectOp::create(b, check.getArg(), index.get(),
                                    arith::ConstantIndexOp::create(b, -1)));
        check.erase();
        break;
      }
  }
}

/// StableHLO's concat branches on an index. Both sides are computed instead,
/// and the one that is not taken reads its tensors at 0.
static void flattenBranch(linalg::LinalgOp op, scf::IfOp branch) {
  if (!isMemoryEffectFree(branch) || !branch.getNumResults())
    return;
  ImplicitLocOpBuilder b(branch.getLoc(), branch);
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  Value zero = arith::ConstantIndexOp::create(b, 0);
  auto hoist = [&](Block &side, bool isTaken) {
    IRMapping mapping;
    for (Operation &inner : side.without_terminator()) {
      Operation *copy = b.clone(inner, mapping);
      auto extract = dyn_cast<tensor::ExtractOp>(copy);
      if (!extract)
        continue;
      ImplicitLocOpBuilder before(copy->getLoc(), copy);
      for (auto [use, size] :
           llvm::zip(extract.getIndicesMutable(),
                     extract.getTensor().getType().getShape()))
        if (auto loop = use.get().getDefiningOp<linalg::IndexOp>();
            !loop || size < 0 || size != ranges[loop.getDim()])
          use.set(arith::SelectOp::create(before, branch.getCondition(),
                                          isTaken ? use.get() : zero,
                                          isTaken ? zero : use.get()));
    }
    return llvm::map_to_vector(
        side.getTerminator()->getOperands(),
        [&](Value x) { return mapping.lookupOrDefault(x); });
  };
  SmallVector<Value> taken = hoist(*branch.thenBlock(), true),
                     other = hoist(*branch.elseBlock(), false);
  for (auto [result, x, y] : llvm::zip(branch.getResults(), taken, other))
    result.replaceAllUsesWith(
        arith::SelectOp::create(b, branch.getCondition(), x, y));
  branch.erase();
}

/// An index of the form `offset + step * loop` becomes that loop, of a slice.
static void sliceInput(linalg::GenericOp op, OpOperand &input) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineMap &map = maps[input.getOperandNumber()];
  if (!isImportable(input.get().getType()) || isImportable(input, map) ||
      map.getNumSymbols())
    return;
  SmallVector<int64_t> offsets, steps;
  SmallVector<AffineExpr> indices;
  SmallVector<OpFoldResult> lengths;
  for (auto [dim, index] : llvm::enumerate(map.getResults())) {
    if (auto constant = dyn_cast<AffineConstantExpr>(index)) {
      offsets.push_back(constant.getValue());
      steps.push_back(1);
      lengths.push_back(b.getIndexAttr(1));
      indices.push_back(b.getAffineConstantExpr(0));
      continue;
    }
    // The coefficient of each loop, and then the constant.
    SimpleAffineExprFlattener flattener(map.getNumDims(), 0);
    if (!index.isPureAffine() || failed(flattener.walkPostOrder(index)) ||
        flattener.numLocals)
      return;
    ArrayRef<int64_t> terms = flattener.operandExprStack.back();
    auto isUsed = [](int64_t step) { return step != 0; };
    auto loop = unsigned(llvm::find_if(terms, isUsed) - terms.begin());
    if (llvm::count_if(terms.drop_back(), isUsed) != 1)
      return;
    lengths.push_back(
        isa<AffineDimExpr>(index)
            ? tensor::getMixedSize(b, op.getLoc(), input.get(), dim)
            : getLoopSize(b, op, loop));
    offsets.push_back(terms.back());
    steps.push_back(terms[loop]);
    indices.push_back(b.getAffineDimExpr(loop));
  }
  auto [shape, sizes] = decomposeMixedValues(lengths);
  input.set(SliceOp::create(b, getTensorType(input.get()).clone(shape),
                            input.get(), ValueRange(), offsets, steps, sizes));
  map = AffineMap::get(map.getNumDims(), 0, indices, op.getContext());
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
}

/// A slice at an offset that is data looks each of its elements up.
static void gatherSlice(tensor::ExtractSliceOp op) {
  auto isData = [](OpFoldResult offset) {
    return isa<Value>(offset) && readsTensor(cast<Value>(offset));
  };
  if (llvm::none_of(op.getMixedOffsets(), isData) ||
      op.getType().getRank() != op.getSourceType().getRank())
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value empty = tensor::EmptyOp::create(b, op.getType(), op.getSizes());
  auto gather = linalg::MapOp::create(
      b, ValueRange(), empty, [&](OpBuilder &body, Location loc, ValueRange) {
        auto get = [&](OpFoldResult x) {
          return getValueOrCreateConstantIndexOp(body, loc, x);
        };
        SmallVector<Value> indices;
        for (auto [dim, offset, step] :
             llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides()))
          indices.push_back(body.createOrFold<arith::AddIOp>(
              loc,
              body.createOrFold<arith::MulIOp>(
                  loc, linalg::IndexOp::create(body, loc, dim), get(step)),
              get(offset)));
        Value element =
            tensor::ExtractOp::create(body, loc, op.getSource(), indices);
        linalg::YieldOp::create(body, loc, element);
      });
  op->replaceAllUsesWith(gather);
  op.erase();
}

/// StableHLO wraps each scalar of a reduction in a tensor, and takes it out.
static void foldExtract(tensor::ExtractOp op) {
  SmallVector<Value> folded;
  if (failed(OpBuilder(op).tryFold(op, folded)) || folded.empty())
    return;
  op->replaceAllUsesWith(folded);
  op.erase();
}

void importing::simplify(Operation *root) {
  root->walk(foldExtract);
  simplifySizes(root);
  root->walk(gatherSlice);
  root->walk([](linalg::LinalgOp op) {
    if (!op.hasPureTensorSemantics())
      return;
    op->walk(expandPower);
    op->walk([&](scf::IfOp branch) { flattenBranch(op, branch); });
    eraseUnusedOps(*op.getBlock());
    foldAssertions(*op.getBlock());
    eraseUnusedOps(*op.getBlock());
    auto generic = dyn_cast<linalg::GenericOp>(*op);
    if (!generic)
      return;
    for (OpOperand &input : generic.getInputsMutable())
      sliceInput(generic, input);
    if (op.getNumReductionLoops() && op->getNumResults() > 1)
      separateResults(generic);
  });
}
