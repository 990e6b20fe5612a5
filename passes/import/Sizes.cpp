//===- Sizes.cpp - Arithmetic on dynamic sizes ----------------------------===//
//
// torch-mlir computes sizes in i64, and asks of each whether it is negative. No
// size is, and what remains once that is folded is a sum, product or quotient.
//
//===----------------------------------------------------------------------===//

#include "passes/import/Structured.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;

Value importing::getAsIndex(ImplicitLocOpBuilder &b, Value size) {
  if (size.getType().isIndex())
    return size;
  if (!size.getType().isInteger(64))
    return {};
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return arith::ConstantIndexOp::create(b, *known);
  auto cast = size.getDefiningOp<arith::IndexCastOp>();
  return cast ? cast.getIn() : Value();
}

namespace {
class SizeFolder {
public:
  explicit SizeFolder(func::FuncOp function)
      : b(function.getLoc(), function.getContext()) {}

  void visit(Operation *op) {
    b.setLoc(op->getLoc());
    b.setInsertionPoint(op);
    if (isa<cf::AssertOp>(op) && matchPattern(op->getOperand(0), m_One()))
      return op->erase();
    Value simpler;
    if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
      simpler = expand(apply, apply.getAffineMap().getResult(0));
    else if (isa_and_nonnull<arith::ArithDialect>(op->getDialect()) &&
             op->getNumOperands() && op->getNumResults() == 1 &&
             op->getResult(0).getType().isIntOrIndex())
      simpler = simplify(op);
    if (!simpler)
      return;
    op->getResult(0).replaceAllUsesWith(simpler);
    op->erase();
  }

private:
  bool isNatural(Value value) {
    return value.getDefiningOp<tensor::DimOp>() || naturals.contains(value) ||
           getConstantIntValue(value).value_or(-1) >= 0;
  }

  /// Notes whether `value`, whose operands are known, cannot be negative.
  Value know(Value value) {
    using namespace arith;
    Operation *op = value.getDefiningOp();
    if (isa_and_nonnull<IndexCastOp, AddIOp, MulIOp, DivSIOp, FloorDivSIOp,
                        CeilDivSIOp, MinSIOp, MaxSIOp>(op) &&
        (value.getType().isIndex() || value.getType().isInteger(64)) &&
        llvm::all_of(op->getOperands(),
                     [&](Value operand) { return isNatural(operand); }))
      naturals.insert(value);
    return value;
  }

  Value expand(affine::AffineApplyOp op, AffineExpr expr) {
    if (auto constant = dyn_cast<AffineConstantExpr>(expr))
      return arith::ConstantIndexOp::create(b, constant.getValue());
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return op.getDimOperands()[dim.getPosition()];
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      return op.getSymbolOperands()[symbol.getPosition()];
    auto binary = cast<AffineBinaryOpExpr>(expr);
    Value x = expand(op, binary.getLHS()), y = expand(op, binary.getRHS());
    switch (expr.getKind()) {
    case AffineExprKind::Add:
      return know(arith::AddIOp::create(b, x, y));
    case AffineExprKind::Mul:
      return know(arith::MulIOp::create(b, x, y));
    case AffineExprKind::CeilDiv:
      return know(arith::CeilDivSIOp::create(b, x, y));
    case AffineExprKind::FloorDiv:
      return know(arith::FloorDivSIOp::create(b, x, y));
    default:
      Value whole = arith::FloorDivSIOp::create(b, x, y);
      return arith::SubIOp::create(b, x, arith::MulIOp::create(b, whole, y));
    }
  }

  /// The result of `op`, if it only compares a size with 0.
  Value compareWithZero(Operation *op) {
    using enum arith::CmpIPredicate;
    if (op->getNumOperands() != 2 || !isNatural(op->getOperand(0)) ||
        !matchPattern(op->getOperand(1), m_Zero()))
      return {};
    if (isa<arith::MinSIOp, arith::MaxSIOp>(op))
      return op->getOperand(isa<arith::MinSIOp>(op));
    auto compare = dyn_cast<arith::CmpIOp>(op);
    if (!compare || !llvm::is_contained({slt, sge}, compare.getPredicate()))
      return {};
    return arith::ConstantIntOp::create(b, compare.getPredicate() == sge, 1);
  }

  Value simplify(Operation *op) {
    using namespace arith;
    if (SmallVector<Value> folded;
        succeeded(b.tryFold(op, folded)) && !folded.empty())
      return folded[0];
    if (Value known = compareWithZero(op))
      return known;
    Type type = know(op->getResult(0)).getType();
    if (isa<IndexCastOp>(op) && type.isIndex())
      return getAsIndex(b, op->getOperand(0));
    if (!op->getOperand(0).getType().isInteger(64) ||
        !isa<AddIOp, SubIOp, MulIOp, DivSIOp, DivUIOp, FloorDivSIOp,
             CeilDivSIOp, RemUIOp, CmpIOp>(op))
      return {};
    Value x = getAsIndex(b, op->getOperand(0)),
          y = getAsIndex(b, op->getOperand(1));
    if (!x || !y)
      return {};
    if (auto compare = dyn_cast<CmpIOp>(op))
      return CmpIOp::create(b, compare.getPredicate(), x, y);
    Operation *size = b.create(op->getLoc(), op->getName().getIdentifier(),
                               {x, y}, x.getType());
    return know(IndexCastOp::create(b, type, know(size->getResult(0))));
  }

  ImplicitLocOpBuilder b;
  DenseSet<Value> naturals;
};
} // namespace

void importing::simplifySizes(Operation *root) {
  root->walk([](func::FuncOp function) {
    SizeFolder folder(function);
    for (Operation &op : llvm::make_early_inc_range(function.getOps()))
      folder.visit(&op);
  });
}
