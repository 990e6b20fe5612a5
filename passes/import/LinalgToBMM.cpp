//===- LinalgToBMM.cpp - Importing linalg ---------------------------------===//

#include "passes/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_CONVERTLINALGTOBMM
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;
using linalg::LinalgOp;

static bool isImportable(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.getEncoding() &&
         isScalarType(tensor.getElementType());
}

/// Whether `map` indexes each dimension of `operand` by a loop of its own, or a
/// dimension of size 1 by 0.
static bool isImportable(Value operand, AffineMap map) {
  if (!isImportable(operand.getType()) ||
      !map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  return llvm::all_of(
      llvm::zip(map.getResults(), getTensorType(operand).getShape()),
      [](auto dim) { return std::get<0>(dim) != 0 || std::get<1>(dim) == 1; });
}

/// A view of `tensor` with a dimension for each of `loops`, in that order. It
/// has size 1 where `map` does not follow the loop.
static Value alignTo(ImplicitLocOpBuilder &builder, Value tensor, AffineMap map,
                     ArrayRef<unsigned> loops) {
  SmallVector<int64_t> permutation;
  SmallVector<OpFoldResult> shape;
  for (unsigned loop : loops) {
    std::optional<unsigned> dim =
        map.getResultPosition(builder.getAffineDimExpr(loop));
    shape.push_back(
        dim ? tensor::getMixedSize(builder, builder.getLoc(), tensor, *dim)
            : builder.getIndexAttr(1));
    if (dim)
      permutation.push_back(*dim);
  }
  for (auto [dim, expr] : llvm::enumerate(map.getResults()))
    if (expr == 0)
      permutation.push_back(dim);
  Value transposed = builder.createOrFold<TransposeOp>(tensor, permutation);
  if (map.getNumResults() == loops.size() && map.isProjectedPermutation())
    return transposed;
  return builder.createOrFold<ReshapeOp>(transposed, shape);
}

/// `loops` without the leading ones that `map` does not follow, which
/// broadcasting supplies; but at least `keep` of them.
static ArrayRef<unsigned> dropImplied(ArrayRef<unsigned> loops, AffineMap map,
                                      size_t keep = 0) {
  while (loops.size() > keep && !map.isFunctionOfDim(loops.front()))
    loops = loops.drop_front();
  return loops;
}

static SmallVector<unsigned> getLoops(AffineMap map) {
  return llvm::map_to_vector(map.getResults(), [](AffineExpr expr) {
    return cast<AffineDimExpr>(expr).getPosition();
  });
}

static OpFoldResult multiply(ImplicitLocOpBuilder &builder,
                             ArrayRef<OpFoldResult> sizes) {
  Value product = arith::ConstantIndexOp::create(builder, 1);
  for (Value size :
       getValueOrCreateConstantIndexOp(builder, builder.getLoc(), sizes))
    product = builder.createOrFold<arith::MulIOp>(product, size);
  return getAsOpFoldResult(product);
}

/// `tensor` with the type of `like`, which has as many elements.
static Value reshapeLike(ImplicitLocOpBuilder &builder, Value tensor,
                         Value like) {
  if (tensor.getType() == like.getType())
    return tensor;
  return ReshapeOp::create(
      builder, tensor, tensor::getMixedSizes(builder, builder.getLoc(), like));
}

/// Builds a `bmm.pointwise` whose region `compute` fills.
static Value
createPointwise(ImplicitLocOpBuilder &builder, Type type, ValueRange inputs,
                function_ref<Value(Block::BlockArgListType)> compute) {
  auto op = PointwiseOp::create(builder, type, inputs);
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&op.getRegion());
  for (Value input : inputs)
    body->addArgument(getTensorType(input).getElementType(), input.getLoc());
  YieldOp::create(builder, compute(body->getArguments()));
  return op;
}

/// Views `tensor` in the shape of `like`, taking its dimensions to `dims`.
static Value broadcastLike(ImplicitLocOpBuilder &builder, Value tensor,
                           ArrayRef<int64_t> dims, Value like) {
  return builder.createOrFold<BroadcastOp>(
      like.getType(), tensor, dims,
      tensor::createDynamicDimValues(builder, builder.getLoc(), like));
}

//===----------------------------------------------------------------------===//
// All-parallel ops
//===----------------------------------------------------------------------===//

static bool isConstantScalar(Value value) {
  return isScalarType(value.getType()) && matchPattern(value, m_Constant());
}

static bool isImportableElementwise(LinalgOp op) {
  if (op.getNumParallelLoops() != op.getNumLoops())
    return false;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    if (!isConstantScalar(operand.get()) && !isImportable(operand.get(), map))
      return false;
    if (op.isDpsInit(&operand) && !map.isPermutation())
      return false;
  }
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegion(0), captured);
  return llvm::all_of(captured, isConstantScalar) &&
         llvm::all_of(op.getBlock()->without_terminator(),
                      [](Operation &inner) { return isScalarOp(&inner); });
}

/// The tensor that `op` computes as its result `index`.
static Value importElementwise(ImplicitLocOpBuilder &builder, LinalgOp op,
                               unsigned index) {
  OpOperand *init = op.getDpsInitOperand(index);
  RankedTensorType type = getTensorType(init->get());
  SmallVector<unsigned> loops = getLoops(op.getMatchingIndexingMap(init));

  // Only the elements that the region reads become inputs.
  llvm::SetVector<Value> constants;
  getUsedValuesDefinedAbove(op->getRegion(0), constants);
  SmallVector<Value> inputs, elements;
  SmallVector<std::pair<Value, Value>> scalars;
  for (OpOperand *operand : op.getOpOperandsMatchingBBargs()) {
    Value element = op.getMatchingBlockArgument(operand);
    AffineMap map = op.getMatchingIndexingMap(operand);
    if (isConstantScalar(operand->get())) {
      scalars.emplace_back(element, operand->get());
    } else if (!element.use_empty()) {
      inputs.push_back(
          alignTo(builder, operand->get(), map, dropImplied(loops, map)));
      elements.push_back(element);
    }
  }
  for (Value constant : constants)
    scalars.emplace_back(constant, constant);

  // A size that no input has comes from a broadcast afterwards.
  SmallVector<int64_t> shape(type.getRank(), 1);
  for (Value input : inputs)
    for (auto [size, own] :
         llvm::zip(llvm::reverse(shape),
                   llvm::reverse(getTensorType(input).getShape())))
      if (own != 1)
        size = own;
  for (auto [size, declared] : llvm::zip(shape, type.getShape()))
    if (size != 1 || ShapedType::isStatic(declared))
      size = declared;

  Value result = createPointwise(
      builder, type.clone(shape), inputs, [&](Block::BlockArgListType args) {
        IRMapping mapping;
        mapping.map(elements, args);
        for (auto [use, constant] : scalars)
          mapping.map(use,
                      builder.clone(*constant.getDefiningOp())->getResult(0));
        for (Operation &inner : op.getBlock()->without_terminator())
          builder.clone(inner, mapping);
        return mapping.lookup(
            op.getBlock()->getTerminator()->getOperand(index));
      });
  if (result.getType() == type)
    return result;
  return broadcastLike(builder, result,
                       llvm::to_vector(llvm::seq(type.getRank())), init->get());
}

//===----------------------------------------------------------------------===//
// Contractions
//===----------------------------------------------------------------------===//

static bool isZero(Value tensor) {
  if (auto broadcast = tensor.getDefiningOp<BroadcastOp>())
    return isZero(broadcast.getInput());
  if (auto pointwise = tensor.getDefiningOp<PointwiseOp>())
    tensor = pointwise.getBody()->getTerminator()->getOperand(0);
  return matchPattern(tensor, m_AnyZeroFloat());
}

/// Whether the region of `op` is `out + lhs * rhs`, with at most a widening of
/// the factors.
static bool multipliesAndAdds(LinalgOp op) {
  Block *body = op.getBlock();
  auto add =
      body->getTerminator()->getOperand(0).getDefiningOp<arith::AddFOp>();
  if (!add || !llvm::is_contained(add->getOperands(), body->getArgument(2)))
    return false;
  auto mul = add->getOperand(add.getLhs() == body->getArgument(2))
                 .getDefiningOp<arith::MulFOp>();
  if (!mul)
    return false;
  auto source = [](Value factor) {
    auto widening = factor.getDefiningOp<arith::ExtFOp>();
    return widening ? widening.getIn() : factor;
  };
  Value factors[] = {source(mul.getLhs()), source(mul.getRhs())};
  return llvm::is_contained(factors, body->getArgument(0)) &&
         llvm::is_contained(factors, body->getArgument(1));
}

static bool isImportableContraction(LinalgOp op) {
  if (op.getNumDpsInputs() != 2 || op.getNumDpsInits() != 1 ||
      !op.getNumReductionLoops() || op.getBlock()->getNumArguments() != 3 ||
      !multipliesAndAdds(op))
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

static Value importContraction(ImplicitLocOpBuilder &builder, LinalgOp op) {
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
  bool accumulates = !isZero(init);
  Type element = type.getElementType();
  Value product = alignTo(
      builder,
      createMatmul(
          builder, builder.getLoc(),
          type.clone(shape, accumulates ? getSumType(element) : element), lhs,
          rhs),
      AffineMap::get(op.getNumLoops(), 0, indices, builder.getContext()),
      resultLoops);
  if (repeats)
    product = broadcastLike(builder, product,
                            llvm::to_vector(llvm::seq(type.getRank())), init);
  if (!accumulates)
    return product;
  return createPointwise(
      builder, type, {product, init},
      [&](Block::BlockArgListType args) -> Value {
        if (!isHalf(element))
          return arith::AddFOp::create(builder, args[0], args[1]);
        Value addend =
            arith::ExtFOp::create(builder, args[0].getType(), args[1]);
        return arith::TruncFOp::create(
            builder, element, arith::AddFOp::create(builder, args[0], addend));
      });
}

//===----------------------------------------------------------------------===//
// The pass
//===----------------------------------------------------------------------===//

/// The tensors that replace the results of a linalg op, if it can be imported.
static SmallVector<Value> importLinalg(ImplicitLocOpBuilder &builder,
                                       LinalgOp op) {
  if (!op.hasPureTensorSemantics())
    return {};
  if (isImportableContraction(op))
    return {importContraction(builder, op)};
  if (!isImportableElementwise(op))
    return {};
  if (auto transpose = dyn_cast<linalg::TransposeOp>(*op))
    return {reshapeLike(builder,
                        TransposeOp::create(builder, transpose.getInput(),
                                            transpose.getPermutation()),
                        transpose.getInit())};
  SmallVector<Value> results;
  if (auto broadcast = dyn_cast<linalg::BroadcastOp>(*op)) {
    auto dims = llvm::to_vector_of<int64_t>(
        getLoops(op.getIndexingMapsArray().front()));
    return {broadcastLike(builder, broadcast.getInput(), dims,
                          broadcast.getInit())};
  }
  for (unsigned index = 0; index < op->getNumResults(); ++index)
    results.push_back(importElementwise(builder, op, index));
  return results;
}

static SmallVector<Value> importReshape(ImplicitLocOpBuilder &builder,
                                        Operation *op) {
  Value source = op->getOperand(0), result = op->getResult(0);
  if (!isImportable(source.getType()) || !isImportable(result.getType()))
    return {};
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
    return {ReshapeOp::create(builder, result.getType(), source,
                              expand.getOutputShape())};
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op)) {
    RankedTensorType type = getTensorType(result);
    auto shape = reshape.getShape().getDefiningOp<tensor::FromElementsOp>();
    SmallVector<Value> sizes;
    for (auto [dim, size] : llvm::enumerate(type.getShape())) {
      if (ShapedType::isStatic(size))
        continue;
      if (!shape || !shape.getElements()[dim].getType().isIndex())
        return {};
      sizes.push_back(shape.getElements()[dim]);
    }
    return {ReshapeOp::create(builder, type, source, sizes)};
  }

  // The rest are a collapse, and a cast, which collapses nothing.
  auto collapse = dyn_cast<tensor::CollapseShapeOp>(op);
  SmallVector<Value> sizes;
  for (auto [dim, size] : llvm::enumerate(getTensorType(result).getShape())) {
    if (ShapedType::isStatic(size))
      continue;
    SmallVector<OpFoldResult> parts;
    for (int64_t part : collapse ? collapse.getReassociationIndices()[dim]
                                 : ReassociationIndices{int64_t(dim)})
      parts.push_back(
          tensor::getMixedSize(builder, builder.getLoc(), source, part));
    sizes.push_back(getValueOrCreateConstantIndexOp(builder, builder.getLoc(),
                                                    multiply(builder, parts)));
  }
  return {ReshapeOp::create(builder, result.getType(), source, sizes)};
}

static SmallVector<Value> importSplat(ImplicitLocOpBuilder &builder,
                                      arith::ConstantOp op) {
  auto splat = dyn_cast<SplatElementsAttr>(op.getValue());
  if (!splat || !isImportable(op.getType()))
    return {};
  return {
      createPointwise(builder, op.getType(), {}, [&](Block::BlockArgListType) {
        return arith::ConstantOp::create(builder,
                                         splat.getSplatValue<TypedAttr>());
      })};
}

namespace {

struct ConvertLinalgToBMM
    : bmm::impl::ConvertLinalgToBMMBase<ConvertLinalgToBMM> {
  void runOnOperation() override {
    getOperation()->walk([](Operation *op) {
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      SmallVector<Value> results;
      if (auto structured = dyn_cast<LinalgOp>(op))
        results = importLinalg(builder, structured);
      else if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                   tensor::ReshapeOp, tensor::CastOp>(op))
        results = importReshape(builder, op);
      else if (auto constant = dyn_cast<arith::ConstantOp>(op))
        results = importSplat(builder, constant);
      if (results.empty())
        return;
      op->replaceAllUsesWith(results);
      op->erase();
    });
    // What only served as `outs` is dead now.
    getOperation()->walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) {
          if (isa<tensor::EmptyOp, tensor::DimOp, tensor::FromElementsOp,
                  arith::ConstantOp, PointwiseOp, BroadcastOp>(op) &&
              op->use_empty())
            op->erase();
        });
  }
};

} // namespace
