//===- Sums.cpp - Importing contractions and reductions -------------------===//

#include "passes/import/Structured.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;
using linalg::LinalgOp;

/// `tensor` with `count` dimensions, from `first` on, merged into one.
static Value mergeDims(ImplicitLocOpBuilder &builder, Value tensor,
                       size_t first, size_t count) {
  if (count == 1)
    return tensor;
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(builder, builder.getLoc(), tensor);
  shape[first] = multiply(builder, ArrayRef(shape).slice(first, count));
  shape.erase(&shape[first] + 1, &shape[first] + count);
  return ReshapeOp::create(builder, tensor, shape);
}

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

/// Combines `init` with what `compute` builds for an element type, and rounds
/// once.
static Value accumulate(ImplicitLocOpBuilder &builder, Value init,
                        Combiner combiner, function_ref<Value(Type)> compute) {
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
// Contractions
//===----------------------------------------------------------------------===//

/// Whether the region of `op` is `out + lhs * rhs`, with at most a widening of
/// the factors.
template <typename Add, typename Multiply, typename Widen>
static bool multipliesAndAdds(LinalgOp op) {
  Block *body = op.getBlock();
  auto add = body->getTerminator()->getOperand(0).getDefiningOp<Add>();
  if (!add || !llvm::is_contained(add->getOperands(), body->getArgument(2)))
    return false;
  auto mul = add->getOperand(add.getLhs() == body->getArgument(2))
                 .template getDefiningOp<Multiply>();
  if (!mul)
    return false;
  auto source = [](Value factor) {
    auto widening = factor.getDefiningOp<Widen>();
    return widening ? widening.getIn() : factor;
  };
  Value factors[] = {source(mul.getLhs()), source(mul.getRhs())};
  return llvm::is_contained(factors, body->getArgument(0)) &&
         llvm::is_contained(factors, body->getArgument(1));
}

bool importing::isImportableContraction(LinalgOp op) {
  if (op.getNumDpsInputs() != 2 || op.getNumDpsInits() != 1 ||
      !op.getNumReductionLoops() || op.getBlock()->getNumArguments() != 3 ||
      !(multipliesAndAdds<arith::AddFOp, arith::MulFOp, arith::ExtFOp>(op) ||
        (multipliesAndAdds<arith::AddIOp, arith::MulIOp, arith::ExtSIOp>(op) &&
         op.getBlock()->getArgument(0).getType().isInteger(8) &&
         op.getBlock()->getArgument(2).getType().isInteger(32))))
    return false;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (auto [operand, map] : llvm::zip(op->getOperands(), maps))
    if (!isImportable(operand, map))
      return false;
  unsigned dynamicSums = 0;
  for (auto [loop, iterator] : llvm::enumerate(op.getIteratorTypesArray())) {
    bool summed = iterator == utils::IteratorType::reduction;
    if (summed == maps[2].isFunctionOfDim(loop))
      return false;
    if (!summed)
      continue;
    SmallVector<std::pair<Value, unsigned>> dims;
    op.mapIterationSpaceDimToAllOperandDims(loop, dims);
    if (dims.size() != 2)
      return false;
    dynamicSums += llvm::any_of(dims, [](auto dim) {
      return getTensorType(dim.first).isDynamicDim(dim.second);
    });
  }
  // A call checks only the product of the summed sizes, which is enough as long
  // as one at most is unknown.
  if (dynamicSums > 1)
    return false;
  auto element = [&](unsigned i) {
    return op.getBlock()->getArgument(i).getType();
  };
  return maps[2].isProjectedPermutation() && element(0) == element(1) &&
         (element(2) == element(0) || element(2) == getSumType(element(0)));
}

Value importing::importContraction(ImplicitLocOpBuilder &builder, LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  Value init = op->getOperand(2);
  RankedTensorType type = getTensorType(init);

  // M and N are the innermost loops that only one factor follows. Where there
  // is none, a loop that nothing follows stands in, and gets size 1.
  SmallVector<unsigned> resultLoops = getLoops(maps[2]), batch = resultLoops,
                        ks;
  op.getReductionDims(ks);
  llvm::erase_if(batch, [&](unsigned loop) {
    return !maps[0].isFunctionOfDim(loop) && !maps[1].isFunctionOfDim(loop);
  });
  bool repeats = batch.size() < resultLoops.size();
  auto takeLoopNotIn = [&](AffineMap other, unsigned spare) {
    for (unsigned &loop : llvm::reverse(batch))
      if (!other.isFunctionOfDim(loop)) {
        unsigned found = loop;
        batch.erase(&loop);
        return found;
      }
    return spare;
  };
  unsigned m = takeLoopNotIn(maps[1], op.getNumLoops());
  unsigned n = takeLoopNotIn(maps[0], op.getNumLoops() + 1);
  auto withBatch = [&](ArrayRef<unsigned> rows, ArrayRef<unsigned> columns) {
    return llvm::to_vector(llvm::concat<const unsigned>(batch, rows, columns));
  };
  // The summed loops together are K.
  size_t matrixRank = ks.size() + 1;
  Value lhs = alignTo(builder, op->getOperand(0), maps[0],
                      dropImplied(withBatch(m, ks), maps[0], matrixRank));
  Value rhs = alignTo(builder, op->getOperand(1), maps[1],
                      dropImplied(withBatch(ks, n), maps[1], matrixRank));
  lhs = mergeDims(builder, lhs, getTensorType(lhs).getRank() - ks.size(),
                  ks.size());
  rhs = mergeDims(builder, rhs, getTensorType(rhs).getRank() - matrixRank,
                  ks.size());

  SmallVector<unsigned> productLoops = withBatch(m, n);
  SmallVector<int64_t> shape;
  SmallVector<AffineExpr> indices;
  for (unsigned loop : productLoops) {
    AffineExpr index = builder.getAffineDimExpr(loop);
    std::optional<unsigned> dim = maps[2].getResultPosition(index);
    shape.push_back(dim ? type.getDimSize(*dim) : 1);
    indices.push_back(dim ? index : builder.getAffineConstantExpr(0));
  }
  auto map = AffineMap::get(op.getNumLoops(), 0, indices, builder.getContext());
  return accumulate(builder, init, Combiner::Add, [&](Type element) {
    Value product = createMatmul(builder, builder.getLoc(),
                                 type.clone(shape, element), lhs, rhs);
    product = alignTo(builder, product, map, resultLoops);
    if (!repeats)
      return product;
    return broadcastLike(builder, product,
                         llvm::to_vector(llvm::seq(type.getRank())), init);
  });
}

//===----------------------------------------------------------------------===//
// Reductions
//===----------------------------------------------------------------------===//

namespace {
/// A region that is `out = combine(out, term)`.
struct Reduction {
  Combiner combiner;
  bool skipsNaN;
  Value term;
};
} // namespace

static std::optional<Reduction> matchReduction(LinalgOp op) {
  using namespace arith;
  Value out = op.getRegionOutputArgs().front();
  Operation *last =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  if (!out.hasOneUse() || *out.user_begin() != last ||
      !isa<AddFOp, MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp>(last))
    return std::nullopt;
  return Reduction{isa<AddFOp>(last)                  ? Combiner::Add
                   : isa<MaximumFOp, MaxNumFOp>(last) ? Combiner::Max
                                                      : Combiner::Min,
                   isa<MaxNumFOp, MinNumFOp>(last),
                   last->getOperand(last->getOperand(0) == out)};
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
  if (op.getNumDpsInits() != 1 || !op.getNumReductionLoops() ||
      !hasImportableParts(op) || !matchReduction(op))
    return false;
  AffineMap result = op.getIndexingMapsArray().back();
  for (auto [loop, iterator] : llvm::enumerate(op.getIteratorTypesArray()))
    if ((iterator == utils::IteratorType::parallel) !=
        result.isFunctionOfDim(loop))
      return false;
  // The terms may be stored, so an input that the region reads must be as large
  // as they are. It also gives the size of every loop.
  return llvm::none_of(op.getBlock()->without_terminator(),
                       [](Operation &inner) { return inner.use_empty(); }) &&
         llvm::any_of(op.getDpsInputOperands(), [&](OpOperand *input) {
           return op.payloadUsesValueFromOperand(input) &&
                  op.getMatchingIndexingMap(input).isPermutation();
         });
}

Value importing::importReduction(ImplicitLocOpBuilder &builder, LinalgOp op) {
  auto [combiner, skipsNaN, term] = *matchReduction(op);
  // A dimension that is kept with size 1 comes back at the end.
  AffineMap map = op.getIndexingMapsArray().back();
  SmallVector<unsigned> loops = getLoops(map.dropZeroResults());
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
  return reshapeLike(builder,
                     skipsNaN ? reduceNumbers(builder, terms, init, combiner)
                              : accumulate(builder, init, combiner, reduce),
                     op.getDpsInits().front());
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
