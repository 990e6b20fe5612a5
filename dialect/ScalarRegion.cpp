//===- ScalarRegion.cpp - The scalar language of epilogues ----------------===//

#include "dialect/ScalarRegion.h"

#include "dialect/Ops.h"

using namespace mlir;
using namespace mlir::bmm;

bool bmm::isScalarType(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1u, 8u, 16u, 32u, 64u},
                              type.getIntOrFloatBitWidth());
  return isHalf(type) || type.isF32() || type.isF64();
}

Type bmm::getSumType(Type factor) {
  return factor.isF64() ? factor : Float32Type::get(factor.getContext());
}

TypedAttr bmm::getIdentity(Combiner combiner, Type type) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return FloatAttr::get(type, combiner == Combiner::Add   ? 0
                              : combiner == Combiner::Max ? -kInfinity
                                                          : kInfinity);
}

bool bmm::isScalarOp(Operation *op) {
  using namespace arith;
  if (!llvm::all_of(op->getOperandTypes(), isScalarType) ||
      !llvm::all_of(op->getResultTypes(), isScalarType))
    return false;
  if (auto truncation = dyn_cast<TruncFOp>(op))
    return !truncation.getRoundingmode();
  // A 16-bit float may be held in f32, and so has no bits to show.
  if (isa<BitcastOp>(op))
    return op->getResult(0).getType().getIntOrFloatBitWidth() >= 32;
  // These two are approximated by way of wider arithmetic, which f64 lacks.
  if (isa<math::ErfOp, math::PowFOp>(op))
    return !op->getResult(0).getType().isF64();
  return isa<ConstantOp, AddFOp, SubFOp, MulFOp, DivFOp, NegFOp, MaximumFOp,
             MinimumFOp, MaxNumFOp, MinNumFOp, CmpFOp, SelectOp, ExtFOp,
             SIToFPOp, UIToFPOp, FPToSIOp, FPToUIOp, AddIOp, SubIOp, MulIOp,
             AndIOp, OrIOp, XOrIOp, ShLIOp, ShRUIOp, MaxSIOp, MinSIOp, CmpIOp,
             ExtSIOp, ExtUIOp, TruncIOp, math::AbsFOp, math::FloorOp,
             math::CeilOp, math::RoundEvenOp, math::FmaOp, math::SqrtOp,
             math::RsqrtOp, math::ExpOp, math::LogOp, math::TanhOp>(op);
}

bool bmm::isOptionalRounding(Operation *op) {
  auto truncation = dyn_cast<arith::TruncFOp>(op);
  return truncation &&
         arith::bitEnumContainsAll(
             truncation.getFastmath().value_or(arith::FastMathFlags::none),
             arith::FastMathFlags::contract);
}

LogicalResult bmm::verifyScalarRegion(Operation *op, TypeRange arguments,
                                      TypeRange results) {
  Block &body = op->getRegion(0).front();
  if (!llvm::equal(body.getArgumentTypes(), arguments))
    return op->emitOpError()
           << "region must take (" << arguments << "), but takes ("
           << body.getArgumentTypes() << ")";
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield)
    return op->emitOpError("region must end in bmm.yield");
  if (!llvm::equal(yield.getOperandTypes(), results))
    return yield.emitOpError() << "must yield (" << results << "), but yields ("
                               << yield.getOperandTypes() << ")";
  for (Operation &scalar : body.without_terminator())
    if (!isScalarOp(&scalar))
      return scalar.emitOpError() << "on (" << scalar.getOperandTypes()
                                  << ") is not supported in a scalar region";
  return success();
}
