//===- ScalarRegion.cpp - The scalar language of epilogues ----------------===//

#include "dialect/ScalarRegion.h"

#include "dialect/Ops.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;

bool bmm::isScalarType(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1u, 8u, 16u, 32u, 64u},
                              type.getIntOrFloatBitWidth());
  return isArithmeticFloat(type) || isFp8(type);
}

Type bmm::getSumType(Type factor) {
  if (factor.isInteger(64))
    return factor;
  if (factor.isInteger())
    return IntegerType::get(factor.getContext(), 32);
  return factor.isF64() ? factor : Float32Type::get(factor.getContext());
}

Type bmm::getArgumentType(Type element, int64_t indexed) {
  if (!indexed)
    return element;
  return RankedTensorType::get(
      SmallVector<int64_t>(indexed, ShapedType::kDynamic), element);
}

TypedAttr bmm::getIdentity(Combiner combiner, Type type) {
  if (unsigned bits = type.getIntOrFloatBitWidth(); type.isInteger())
    return IntegerAttr::get(type, combiner == Combiner::Add ? 0
                                  : combiner == Combiner::Max
                                      ? llvm::minIntN(bits)
                                      : llvm::maxIntN(bits));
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
  if (llvm::any_of(op->getResultTypes(), isFp8) ||
      llvm::any_of(op->getOperandTypes(), isFp8))
    return isa<ExtFOp, ConstantOp>(op);
  // A 16-bit float may be held in f32, and so has no bits to show.
  if (isa<BitcastOp>(op))
    return op->getResult(0).getType().getIntOrFloatBitWidth() >= 32;
  // These are approximated by way of wider arithmetic, which f64 lacks.
  if (isa<math::ErfOp, math::PowFOp, math::SinOp, math::CosOp>(op))
    return !op->getResult(0).getType().isF64();
  return isa<ConstantOp, AddFOp, SubFOp, MulFOp, DivFOp, NegFOp, MaximumFOp,
             MinimumFOp, MaxNumFOp, MinNumFOp, CmpFOp, SelectOp, ExtFOp,
             SIToFPOp, UIToFPOp, FPToSIOp, FPToUIOp, AddIOp, SubIOp, MulIOp,
             AndIOp, OrIOp, XOrIOp, ShLIOp, ShRUIOp, ShRSIOp, DivSIOp, DivUIOp,
             RemSIOp, RemUIOp, MaxSIOp, MinSIOp, MaxUIOp, MinUIOp, CmpIOp,
             ExtSIOp, ExtUIOp, TruncIOp, math::AbsFOp, math::FloorOp,
             math::CeilOp, math::RoundEvenOp, math::FmaOp, math::SqrtOp,
             math::RsqrtOp, math::ExpOp, math::LogOp, math::TanhOp>(op);
}

bool bmm::isOptionalRounding(Operation *op) {
  auto truncation = dyn_cast<arith::TruncFOp>(op);
  return truncation && !isFp8(truncation.getType()) &&
         arith::bitEnumContainsAll(
             truncation.getFastmath().value_or(arith::FastMathFlags::none),
             arith::FastMathFlags::contract);
}

Value bmm::skipFloatCasts(Value value) {
  while (isa_and_nonnull<arith::ExtFOp, arith::TruncFOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

Value bmm::repeatCasts(OpBuilder &builder, Value value, Value like) {
  IRMapping known;
  known.map(skipFloatCasts(like), value);
  return cloneScalars(builder, like, known)[0];
}

std::optional<double> bmm::getFloatConstant(Value value) {
  FloatAttr constant;
  if (!matchPattern(value, m_Constant(&constant)))
    return std::nullopt;
  return constant.getValueAsDouble();
}

std::pair<Value, double> bmm::peelScale(Value value) {
  // Within these bounds, a product of the scale keeps all bits of an f32.
  constexpr double kMost = 0x1p40;
  double scale = 1;
  while (Operation *op = value.getDefiningOp()) {
    // The number by which it multiplies its first operand.
    double factor = isa<arith::ExtFOp>(op) || isOptionalRounding(op);
    if (isa<arith::MulFOp, arith::DivFOp, arith::AddFOp>(op))
      if (std::optional<double> number = getFloatConstant(op->getOperand(1)))
        factor = isa<arith::MulFOp>(op)   ? *number
                 : isa<arith::DivFOp>(op) ? 1 / *number
                                          : *number == 0;
    if (!(scale * factor > 1 / kMost && scale * factor < kMost) ||
        !isArithmeticFloat(op->getOperand(0).getType()) ||
        op->getOperand(0).getType().isF64())
      break;
    value = op->getOperand(0);
    scale *= factor;
  }
  return {value, scale};
}

Value bmm::widen(OpBuilder &builder, Value value) {
  if (value.getType().isF32())
    return value;
  return arith::ExtFOp::create(builder, value.getLoc(), builder.getF32Type(),
                               value);
}

SmallVector<Value> bmm::cloneScalars(OpBuilder &builder, ValueRange wanted,
                                     IRMapping &known) {
  DenseSet<Value> needed(wanted.begin(), wanted.end());
  SmallVector<Operation *> ops;
  for (Operation &op : llvm::reverse(*wanted[0].getParentBlock()))
    if (op.getNumResults() && needed.contains(op.getResult(0)) &&
        !known.contains(op.getResult(0))) {
      needed.insert_range(op.getOperands());
      ops.push_back(&op);
    }
  for (Operation *op : llvm::reverse(ops))
    builder.clone(*op, known);
  return llvm::map_to_vector(
      wanted, [&](Value value) { return known.lookupOrDefault(value); });
}

llvm::SmallBitVector bmm::getSourceArguments(Value value) {
  llvm::SmallBitVector sources(value.getParentBlock()->getNumArguments());
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (Operation *op = reached[next].getDefiningOp())
      reached.insert_range(op->getOperands());
    else
      sources.set(cast<BlockArgument>(reached[next]).getArgNumber());
  }
  return sources;
}

bool bmm::areUniform(ValueRange values, function_ref<bool(unsigned)> follows) {
  return llvm::all_of(values, [&](Value value) {
    llvm::SmallBitVector sources = getSourceArguments(value);
    return llvm::none_of(sources.set_bits(), follows);
  });
}

ConstantIntRanges bmm::getRange(Value integer) {
  DenseMap<Value, ConstantIntRanges> ranges;
  auto get = [&](Value value) {
    unsigned bits = ConstantIntRanges::getStorageBitwidth(value.getType());
    return ranges.lookup_or(value, ConstantIntRanges::maxRange(bits));
  };
  for (Operation &op : *integer.getParentBlock()) {
    if (ranges.contains(integer))
      break;
    if (auto known = dyn_cast<InferIntRangeInterface>(op);
        known && op.getResult(0).getType().isInteger())
      known.inferResultRanges(llvm::map_to_vector(op.getOperands(), get),
                              [&](Value value, const ConstantIntRanges &range) {
                                ranges.try_emplace(value, range);
                              });
  }
  return get(integer);
}

std::optional<int64_t> bmm::countReached(Value table) {
  int64_t count = 0;
  for (Operation *user : table.getUsers()) {
    auto lookup = cast<LookupOp>(user);
    ConstantIntRanges range = getRange(lookup.getIndices()[0]);
    if (lookup.getIndices().size() > 1 || range.umax().uge(kMaxCodes))
      return std::nullopt;
    count = std::max(count, range.umax().getSExtValue() + 1);
  }
  return count;
}

void bmm::eraseUnusedOps(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

LogicalResult bmm::verifyScalarRegion(Region &region, TypeRange arguments,
                                      TypeRange results) {
  Operation *op = region.getParentOp();
  Block &body = region.front();
  if (!llvm::equal(body.getArgumentTypes(), arguments))
    return op->emitOpError()
           << "region must take (" << arguments << "), but takes ("
           << body.getArgumentTypes() << ")";
  std::string name = (op->getDialect()->getNamespace() + ".yield").str();
  if (body.empty() || body.back().getName().getStringRef() != name)
    return op->emitOpError("region must end in " + name);
  Operation &yield = body.back();
  if (!llvm::equal(yield.getOperandTypes(), results))
    return yield.emitOpError() << "must yield (" << results << "), but yields ("
                               << yield.getOperandTypes() << ")";
  auto isAllowed = [&](Operation *scalar) {
    if (isa<math::Exp2Op>(scalar))
      return name == "tile.yield" && scalar->getResult(0).getType().isF32();
    return isScalarOp(scalar) || isa<AcrossOp, LookupOp>(scalar) ||
           (isa<DotOp, WindowOp, UpdateOp, WithinOp>(scalar) &&
            region.getRegionNumber() == 0);
  };
  for (Operation &scalar : body.without_terminator())
    if (!isAllowed(&scalar))
      return scalar.emitOpError() << "on (" << scalar.getOperandTypes()
                                  << ") is not supported in a scalar region";
  return success();
}
