//===- Simplify.cpp - From what producers emit to what we import ----------===//

#include "passes/import/Structured.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;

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

/// Gives a pointwise op its indices as iotas, and has it compute on them in
/// i64.
static void replaceIndices(linalg::GenericOp op) {
  Block &body = *op.getBody();
  if (body.getOps<linalg::IndexOp>().empty() || op.getNumReductionLoops() ||
      !llvm::all_of(
          op.getIndexingMapsArray(),
          [](AffineMap map) { return map.isProjectedPermutation(true); }) ||
      !llvm::all_of(body.without_terminator(), [](Operation &inner) {
        return isa<linalg::IndexOp>(inner) || isScalarOp(&inner) ||
               isa<arith::ArithDialect>(inner.getDialect());
      }))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type i64 = b.getI64Type();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto addIota = [&](Value start, OpFoldResult size, AffineExpr index) {
    auto [shape, sizes] = decomposeMixedValues(size);
    unsigned place = op.getNumDpsInputs();
    op.getInputsMutable().append(
        IotaOp::create(b, RankedTensorType::get(shape, i64), start, sizes)
            .getResult());
    maps.insert(maps.begin() + place,
                AffineMap::get(maps[0].getNumDims(), 0, index));
    op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
    return body.insertArgument(place, i64, op.getLoc());
  };
  for (Operation &inner :
       llvm::make_early_inc_range(body.without_terminator())) {
    ImplicitLocOpBuilder here(inner.getLoc(), &inner);
    for (OpOperand &use : inner.getOpOperands())
      if (std::optional<int64_t> known = getConstantIntValue(use.get());
          use.get().getType().isIndex())
        use.set(known ? Value(arith::ConstantIntOp::create(here, *known, 64))
                      : addIota(use.get(), b.getIndexAttr(1),
                                b.getAffineConstantExpr(0)));
    Value result = inner.getResult(0), replacement;
    Type type = result.getType().isIndex() ? i64 : result.getType();
    if (auto index = dyn_cast<linalg::IndexOp>(inner)) {
      Value tensor;
      unsigned dim = 0;
      (void)cast<linalg::LinalgOp>(*op).mapIterationSpaceDimToOperandDim(
          index.getDim(), tensor, dim);
      replacement =
          addIota({}, tensor::getMixedSize(b, op.getLoc(), tensor, dim),
                  b.getAffineDimExpr(index.getDim()));
    } else if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(inner)) {
      replacement =
          convertScalarToDtype(here, inner.getLoc(), inner.getOperand(0), type,
                               isa<arith::IndexCastUIOp>(inner));
    } else if (auto constant = dyn_cast<arith::ConstantIndexOp>(inner)) {
      replacement = arith::ConstantIntOp::create(here, constant.value(), 64);
    } else {
      for (Value each : inner.getResults())
        each.setType(each.getType().isIndex() ? i64 : each.getType());
      continue;
    }
    result.replaceAllUsesWith(replacement);
    inner.erase();
  }
}

void importing::simplify(Operation *root) {
  root->walk([](linalg::LinalgOp op) {
    if (!op.hasPureTensorSemantics())
      return;
    op->walk(expandPower);
    eraseUnusedOps(*op.getBlock());
    auto generic = dyn_cast<linalg::GenericOp>(*op);
    if (generic && op.getNumReductionLoops() && op->getNumResults() > 1)
      separateResults(generic);
    else if (generic && llvm::all_of(op->getOperandTypes(), [](Type type) {
               return !getElementTypeOrSelf(type).isIndex();
             }))
      replaceIndices(generic);
  });
}
