//===- Sums.cpp - Importing reductions and softmax ------------------------===//

#include "passes/import/Structured.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;
using linalg::LinalgOp;

/// Whether combining with any element of `tensor` is known to change nothing.
static bool isNeutral(Value tensor, Combiner combiner) {
  if (auto broadcast = tensor.getDefiningOp<BroadcastOp>())
    return isNeutral(broadcast.getInput(), combiner);
  if (isa_and_nonnull<ReshapeOp, TransposeOp>(tensor.getDefiningOp()))
    return isNeutral(tensor.getDefiningOp()->getOperand(0), combiner);
  if (auto pointwise = tensor.getDefiningOp<PointwiseOp>())
    tensor = pointwise.getBody()->getTerminator()->getOperand(0);
  if (getElementTypeOrSelf(tensor).isInteger())
    return combiner == Combiner::Add && matchPattern(tensor, m_Zero());
  return matchPattern(tensor, combiner == Combiner::Add   ? m_AnyZeroFloat()
                              : combiner == Combiner::Max ? m_NegInfFloat()
                                                          : m_PosInfFloat());
}

Value importing::accumulate(ImplicitLocOpBuilder &builder, Value init,
                            Combiner combiner,
                            function_ref<Value(Type)> compute) {
  Type element = getTensorType(init).getElementType();
  if (isNeutral(init, combiner))
    return compute(element);
  Type wide = getSumType(element);
  auto combine = [&](ValueRange args) -> Value {
    Value start = args[1];
    if (element.isInteger())
      return arith::AddIOp::create(builder, args[0], start);
    if (wide != element)
      start = arith::ExtFOp::create(builder, wide, start);
    Value total = arith::getReductionOp(
        combiner == Combiner::Add   ? arith::AtomicRMWKind::addf
        : combiner == Combiner::Max ? arith::AtomicRMWKind::maximumf
                                    : arith::AtomicRMWKind::minimumf,
        builder, builder.getLoc(), args[0], start);
    if (wide == element)
      return total;
    return arith::TruncFOp::create(builder, element, total);
  };
  return createPointwise(builder, getTensorType(init).getShape(),
                         {compute(wide), init}, combine);
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

static std::optional<Combiner> getCombiner(Operation *op) {
  using namespace arith;
  Type type = op->getResult(0).getType();
  bool isBit = type.isInteger(1);
  // Integers are compared in i64, where a narrower one may be unsigned.
  if (isBit ? !isa<AndIOp, OrIOp, MinUIOp, MaxUIOp>(op)
            : isa<AndIOp, OrIOp>(op) ||
                  (type.isInteger(64) && isa<MinUIOp, MaxUIOp>(op)))
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<Combiner>>(op)
      .Case<AddFOp, AddIOp>([](auto) { return Combiner::Add; })
      .Case<MaximumFOp, MaxNumFOp, MaxSIOp, MaxUIOp, OrIOp>(
          [](auto) { return Combiner::Max; })
      .Case<MinimumFOp, MinNumFOp, MinSIOp, MinUIOp, AndIOp>(
          [](auto) { return Combiner::Min; })
      .Default(std::nullopt);
}

std::optional<Reduction> importing::matchReduction(LinalgOp op) {
  if (op.getNumDpsInits() != 1 || !op.getNumReductionLoops() ||
      !hasImportableParts(op))
    return std::nullopt;
  AffineMap result = op.getIndexingMapsArray().back();
  for (auto [loop, iterator] : llvm::enumerate(op.getIteratorTypesArray()))
    if ((iterator == utils::IteratorType::parallel) !=
        result.isFunctionOfDim(loop))
      return std::nullopt;
  Value out = op.getRegionOutputArgs().front();
  Operation *last =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  if (!out.hasOneUse() || *out.user_begin() != last)
    return std::nullopt;
  std::optional<Combiner> combiner = getCombiner(last);
  if (!combiner)
    return std::nullopt;
  return Reduction{*combiner, last,
                   last->getOperand(last->getOperand(0) == out)};
}

/// Reduces the last dimension of `terms`, as `wide`.
static Value reduceAs(ImplicitLocOpBuilder &b, Value terms, Type wide,
                      Combiner combiner, bool isUnsigned) {
  ArrayRef<int64_t> shape = getTensorType(terms).getShape();
  if (getElementTypeOrSelf(terms) != wide)
    terms = createPointwise(b, shape, terms, [&](ValueRange args) {
      return convertScalarToDtype(b, b.getLoc(), args[0], wide, isUnsigned);
    });
  return ReduceOp::create(b, RankedTensorType::get(shape.drop_back(), wide),
                          combiner, terms, shape.size() - 1);
}

Value importing::reduceIntegers(ImplicitLocOpBuilder &b, Value terms,
                                Combiner combiner, bool isUnsigned) {
  return reduceAs(b, terms, b.getI64Type(), combiner, isUnsigned);
}

/// Booleans are reduced in f32, so that they can join a softmax's row. There an
/// empty maximum is below 1, and an empty minimum above 0.
static Value combineIntegers(ImplicitLocOpBuilder &b, Value terms, Value init,
                             Reduction reduction) {
  using namespace arith;
  Type element = getElementTypeOrSelf(init);
  Type wide = element.isInteger(1) ? Type(b.getF32Type()) : b.getI64Type();
  bool isUnsigned = !isa<AddIOp, MaxSIOp, MinSIOp>(reduction.combine);
  Value total = reduceAs(b, terms, wide, reduction.combiner, isUnsigned);
  return createPointwise(
      b, getTensorType(init).getShape(), {total, init},
      [&](ValueRange args) -> Value {
        Value x = args[0], y = args[1];
        bool isMax = reduction.combiner == Combiner::Max;
        if (wide.isF32()) {
          x = CmpFOp::create(b, CmpFPredicate::OGT, x,
                             ConstantOp::create(b, b.getF32FloatAttr(0)));
          return getReductionOp(isMax ? AtomicRMWKind::ori
                                      : AtomicRMWKind::andi,
                                b, b.getLoc(), x, y);
        }
        y = convertScalarToDtype(b, b.getLoc(), y, wide, isUnsigned);
        x = getReductionOp(reduction.combiner == Combiner::Add
                               ? AtomicRMWKind::addi
                           : isMax ? AtomicRMWKind::maxs
                                   : AtomicRMWKind::mins,
                           b, b.getLoc(), x, y);
        return convertScalarToDtype(b, b.getLoc(), x, element, isUnsigned);
      });
}

/// The extreme of `init` and of those `terms`, along their last dimension, that
/// are no NaN. There are none just if their maximum is below their minimum.
static Value reduceNumbers(ImplicitLocOpBuilder &b, Value terms, Value init,
                           Combiner combiner) {
  RankedTensorType type = getTensorType(init);
  auto combine = [&](Combiner by, Value x, Value y) -> Value {
    if (by == Combiner::Max)
      return arith::MaxNumFOp::create(b, x, y);
    return arith::MinNumFOp::create(b, x, y);
  };
  auto reduce = [&](Combiner by) -> Value {
    Value numbers = createPointwise(
        b, getTensorType(terms).getShape(), terms, [&](ValueRange args) {
          return combine(
              by, args[0],
              arith::ConstantOp::create(b, getIdentity(by, args[0].getType())));
        });
    return ReduceOp::create(b, type, by, numbers, type.getRank());
  };
  return createPointwise(
      b, type.getShape(), {reduce(Combiner::Max), reduce(Combiner::Min), init},
      [&](ValueRange args) -> Value {
        Value none = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT,
                                           args[0], args[1]);
        return arith::SelectOp::create(
            b, none, args[2],
            combine(combiner, args[combiner == Combiner::Min], args[2]));
      });
}

bool importing::isImportableReduction(LinalgOp op) {
  std::optional<Reduction> reduction = matchReduction(op);
  if (!reduction || !findLoops(op, reduction->term).all())
    return false;
  // The terms may be stored, so an input that the region reads must be as large
  // as they are. Only for integers is there no better way.
  return reduction->term.getType().isInteger() ||
         llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
           return op.payloadUsesValueFromOperand(input) &&
                  getLoops(op.getMatchingIndexingMap(input)).size() ==
                      op.getNumLoops();
         });
}

Value importing::importReduction(ImplicitLocOpBuilder &builder, LinalgOp op) {
  Reduction reduction = *matchReduction(op);
  auto [combiner, combine, term] = reduction;
  // A dimension that is kept with size 1 comes back at the end.
  AffineMap map = op.getIndexingMapsArray().back();
  SmallVector<unsigned> loops = getLoops(map);
  Value init = alignTo(builder, op.getDpsInits().front(), map, loops);
  RankedTensorType type = getTensorType(init);
  op.getReductionDims(loops);

  // A reduction widens 16-bit terms itself.
  if (auto widening = term.getDefiningOp<arith::ExtFOp>())
    if (getSumType(widening.getIn().getType()) == term.getType())
      term = widening.getIn();
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  Value terms = tabulate(
      builder, op, term, loops,
      llvm::map_to_vector(loops, [&](unsigned loop) { return ranges[loop]; }));
  terms = mergeDims(builder, terms, type.getRank(), op.getNumReductionLoops());
  auto reduce = [&](Type element) -> Value {
    return ReduceOp::create(builder, type.clone(element), combiner, terms,
                            type.getRank());
  };
  Value result = term.getType().isInteger()
                     ? combineIntegers(builder, terms, init, reduction)
                 : isa<arith::MaxNumFOp, arith::MinNumFOp>(combine)
                     ? reduceNumbers(builder, terms, init, combiner)
                     : accumulate(builder, init, combiner, reduce);
  return reshapeLike(builder, result, op.getDpsInits().front());
}

//===----------------------------------------------------------------------===//
// Softmax
//===----------------------------------------------------------------------===//

bool importing::isImportableSoftmax(linalg::SoftmaxOp op) {
  return op->getNumResults() == 1 && isImportable(op.getInput().getType()) &&
         op.getInput().getType() == op->getResult(0).getType() &&
         isArithmeticFloat(op.getInput().getType().getElementType());
}

Value importing::importSoftmax(ImplicitLocOpBuilder &b, linalg::SoftmaxOp op) {
  using Arguments = ValueRange;
  RankedTensorType type = getTensorType(op.getInput());
  Type element = type.getElementType(), wide = getSumType(element);
  auto dim = int64_t(op.getDimension());
  auto others = llvm::to_vector(llvm::seq(type.getRank()));
  others.erase(&others[dim]);
  auto across = [&](Combiner combiner, Value terms) {
    RankedTensorType reduced =
        RankedTensorType::Builder(type.clone(wide)).dropDim(dim);
    return broadcastLike(b, ReduceOp::create(b, reduced, combiner, terms, dim),
                         others, op.getInput());
  };
  Value weights = createPointwise(
      b, type.getShape(), {op.getInput(), across(Combiner::Max, op.getInput())},
      [&](Arguments args) -> Value {
        Value x = args[0];
        if (wide != element)
          x = arith::ExtFOp::create(b, wide, x);
        return math::ExpOp::create(b, arith::SubFOp::create(b, x, args[1]));
      });
  return createPointwise(
      b, type.getShape(), {weights, across(Combiner::Add, weights)},
      [&](Arguments args) -> Value {
        Value y = arith::DivFOp::create(b, args[0], args[1]);
        return wide == element ? y : arith::TruncFOp::create(b, element, y);
      });
}
