//===- Canonicalize.cpp - Canonical forms of the graph level --------------===//

#include "dialect/Ops.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::bmm;

/// Whether `permutation` exchanges the last two dimensions and no others.
static bool isMatrixTranspose(ArrayRef<int64_t> permutation) {
  return permutation.size() >= 2 && !isIdentityPermutation(permutation) &&
         isIdentityPermutation(permutation.drop_back(2));
}

/// Whether NumPy's implicit broadcasting does what `op` does.
static bool isImplicit(BroadcastOp op) {
  int64_t rank = op.getType().getRank();
  return llvm::equal(
      op.getDimensions(),
      llvm::seq<int64_t>(rank - op.getDimensions().size(), rank));
}

/// Whether the other operands of `op` give every size that `operand` gives, or
/// the result's type does.
static bool sizesSurviveWithout(PointwiseOp op, OpOperand &operand) {
  for (auto [loop, dims] : llvm::enumerate(getLoopFollowers(op)))
    if (op.getType().isDynamicDim(loop) &&
        llvm::all_of(dims, [&](OperandDim dim) {
          return dim.operand == operand.getOperandNumber();
        }))
      return false;
  return true;
}

TypedAttr bmm::getSplatValue(Value tensor) {
  tensor = skipViews(tensor);
  SplatElementsAttr splat;
  if (matchPattern(tensor, m_Constant(&splat)))
    return splat.getSplatValue<TypedAttr>();
  TypedAttr scalar;
  if (auto pointwise = tensor.getDefiningOp<PointwiseOp>())
    matchPattern(pointwise.getBody()->getTerminator()->getOperand(0),
                 m_Constant(&scalar));
  return scalar;
}

namespace {

/// matmul(transpose(a), b) -> matmul(transposed a, b)
struct FoldTransposedFactor : OpInterfaceRewritePattern<MatmulOpInterface> {
  using OpInterfaceRewritePattern::OpInterfaceRewritePattern;

  LogicalResult matchAndRewrite(MatmulOpInterface op,
                                PatternRewriter &rewriter) const override {
    auto strip = [](Value factor) -> Value {
      auto transpose = factor.getDefiningOp<TransposeOp>();
      return transpose && isMatrixTranspose(transpose.getPermutation())
                 ? transpose.getInput()
                 : factor;
    };
    Value lhs = strip(op.getLhs()), rhs = strip(op.getRhs());
    if (lhs == op.getLhs() && rhs == op.getRhs())
      return failure();
    rewriter.replaceOp(
        op, createMatmul(rewriter, op.getLoc(), getTensorType(op->getResult(0)),
                         lhs, rhs, op.getTransposeLhs() != (lhs != op.getLhs()),
                         op.getTransposeRhs() != (rhs != op.getRhs()),
                         op.getPrecision()));
    return success();
  }
};

/// batch_matmul(a, broadcast(b)) -> batch_matmul(a, b), where `a` has the whole
/// batch.
struct FoldBroadcastBatch : OpRewritePattern<BatchMatmulOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(BatchMatmulOp op,
                                PatternRewriter &rewriter) const override {
    for (OpOperand &factor : op->getOpOperands()) {
      auto broadcast = factor.get().getDefiningOp<BroadcastOp>();
      if (!broadcast || !isImplicit(broadcast))
        continue;
      ArrayRef<int64_t> source = broadcast.getInput().getType().getShape();
      Value other = op->getOperand(1 - factor.getOperandNumber());
      if (source.size() < 2 ||
          source.take_back(2) != broadcast.getType().getShape().take_back(2) ||
          getTensorType(other).getShape().drop_back(2) !=
              op.getType().getShape().drop_back(2))
        continue;
      rewriter.modifyOpInPlace(op, [&] { factor.set(broadcast.getInput()); });
      return success();
    }
    return failure();
  }
};

/// Turns a batch that is no batch into a matmul between reshapes:
///   [1, M, K] x [1, K, N]     -> [M, K] x [K, N]
///   [B, M, K] x [K, N]        -> [B*M, K] x [K, N]
///   [M, K] x transposed [B, N, K] -> [M, K] x transposed [B*N, K]
struct FoldBatch : OpRewritePattern<BatchMatmulOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(BatchMatmulOp op,
                                PatternRewriter &rewriter) const override {
    auto isShared = [](Value tensor) {
      return llvm::all_of(getTensorType(tensor).getShape().drop_back(2),
                          [](int64_t size) { return size == 1; });
    };
    if (isShared(op.getResult()))
      return dropUnitBatch(op, rewriter);

    // The batch must lie next to the rows that it joins, and be all of the
    // result's. Scheduling folds the other cases when it knows the strides.
    auto hasBatch = [&](Value factor) {
      RankedTensorType type = getTensorType(factor);
      return type.hasStaticShape() && op.getType().hasStaticShape() &&
             type.getShape().drop_back(2) ==
                 op.getType().getShape().drop_back(2);
    };
    if (isShared(op.getRhs()) && hasBatch(op.getLhs()) && !op.getTransposeLhs())
      return foldIntoM(op, rewriter);
    if (isShared(op.getLhs()) && hasBatch(op.getRhs()) && op.getTransposeRhs())
      return foldIntoN(op, rewriter);
    return failure();
  }

private:
  static Value reshape(OpBuilder &builder, Value tensor,
                       ArrayRef<OpFoldResult> shape) {
    return builder.createOrFold<ReshapeOp>(tensor.getLoc(), tensor, shape);
  }

  /// `tensor` with all dimensions but the last merged; they are static or 1.
  static Value toMatrix(OpBuilder &builder, Value tensor) {
    SmallVector<OpFoldResult> sizes =
        tensor::getMixedSizes(builder, tensor.getLoc(), tensor);
    ArrayRef<int64_t> rows = getTensorType(tensor).getShape().drop_back();
    return reshape(builder, tensor,
                   {ShapedType::isDynamic(rows.back())
                        ? sizes[rows.size() - 1]
                        : builder.getIndexAttr(computeProduct(rows)),
                    sizes.back()});
  }

  static Value multiply(OpBuilder &builder, BatchMatmulOp op, int64_t m,
                        int64_t n) {
    Value lhs = toMatrix(builder, op.getLhs());
    Value rhs = toMatrix(builder, op.getRhs());
    return createMatmul(builder, op.getLoc(), op.getType().clone({m, n}), lhs,
                        rhs, op.getTransposeLhs(), op.getTransposeRhs(),
                        op.getPrecision());
  }

  static LogicalResult dropUnitBatch(BatchMatmulOp op,
                                     PatternRewriter &rewriter) {
    ArrayRef<int64_t> shape = op.getType().getShape();
    Value product = multiply(rewriter, op, shape.end()[-2], shape.back());
    SmallVector<OpFoldResult> sizes(shape.size() - 2, rewriter.getIndexAttr(1));
    llvm::append_range(sizes,
                       tensor::getMixedSizes(rewriter, op.getLoc(), product));
    rewriter.replaceOp(op, reshape(rewriter, product, sizes));
    return success();
  }

  static LogicalResult foldIntoM(BatchMatmulOp op, PatternRewriter &rewriter) {
    ArrayRef<int64_t> shape = op.getType().getShape();
    Value product =
        multiply(rewriter, op, computeProduct(shape.drop_back()), shape.back());
    rewriter.replaceOpWithNewOp<ReshapeOp>(op, op.getType(), product,
                                           ValueRange());
    return success();
  }

  static LogicalResult foldIntoN(BatchMatmulOp op, PatternRewriter &rewriter) {
    // The product is [M, batch..., N]; M then moves behind the batch.
    SmallVector<int64_t> shape(op.getType().getShape());
    auto permutation = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
    std::rotate(shape.begin(), shape.end() - 2, shape.end() - 1);
    std::rotate(permutation.begin(), permutation.begin() + 1,
                permutation.end() - 1);
    Value product = multiply(rewriter, op, shape[0],
                             computeProduct(ArrayRef(shape).drop_front()));
    Value split =
        ReshapeOp::create(rewriter, op.getLoc(), op.getType().clone(shape),
                          product, ValueRange());
    rewriter.replaceOpWithNewOp<TransposeOp>(op, split, permutation);
    return success();
  }
};

/// Drops a pointwise op's unused inputs, moves its constant inputs into its
/// region, and leaves the broadcasting of the others to the op.
struct SimplifyPointwiseInputs : OpRewritePattern<PointwiseOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(PointwiseOp op,
                                PatternRewriter &rewriter) const override {
    Block *body = op.getBody();
    for (OpOperand &input : op->getOpOperands()) {
      BlockArgument element = body->getArgument(input.getOperandNumber());
      if (countIndexed(element) && !element.use_empty())
        continue;
      TypedAttr splat =
          element.use_empty() ? TypedAttr() : getSplatValue(input.get());
      auto broadcast = input.get().getDefiningOp<BroadcastOp>();
      // The operand itself may have to stay, for its sizes.
      if (splat) {
        rewriter.setInsertionPointToStart(body);
        rewriter.replaceAllUsesWith(
            element, arith::ConstantOp::create(rewriter, op.getLoc(), splat));
        return success();
      }
      bool erasable = element.use_empty();
      if (!(erasable || (broadcast && isImplicit(broadcast))) ||
          !sizesSurviveWithout(op, input))
        continue;
      rewriter.modifyOpInPlace(op, [&] {
        if (!erasable)
          return input.set(broadcast.getInput());
        op->eraseOperand(element.getArgNumber());
        body->eraseArgument(element.getArgNumber());
      });
      return success();
    }
    return failure();
  }
};

/// No position is negative. Masks that hide no row are written so.
struct FoldSignOfPosition : OpRewritePattern<PointwiseOp> {
  using OpRewritePattern::OpRewritePattern;

  static bool countsFromZero(Value tensor) {
    auto iota = skipViews(tensor).getDefiningOp<IotaOp>();
    return iota && !iota.getStart();
  }

  LogicalResult matchAndRewrite(PointwiseOp op,
                                PatternRewriter &rewriter) const override {
    for (auto test : op.getBody()->getOps<arith::CmpIOp>()) {
      auto element = dyn_cast<BlockArgument>(test.getLhs());
      bool holds = test.getPredicate() == arith::CmpIPredicate::sge;
      if (element && matchPattern(test.getRhs(), m_Zero()) &&
          (holds || test.getPredicate() == arith::CmpIPredicate::slt) &&
          countsFromZero(op->getOperand(element.getArgNumber()))) {
        rewriter.setInsertionPoint(test);
        rewriter.replaceOpWithNewOp<arith::ConstantOp>(
            test, rewriter.getBoolAttr(holds));
        return success();
      }
    }
    return failure();
  }
};

/// Forwards the input of a pointwise op that only yields it.
struct EraseIdentityPointwise : OpRewritePattern<PointwiseOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(PointwiseOp op,
                                PatternRewriter &rewriter) const override {
    auto element =
        dyn_cast<BlockArgument>(op.getBody()->getTerminator()->getOperand(0));
    if (!element ||
        op->getOperand(element.getArgNumber()).getType() != op.getType())
      return failure();
    rewriter.replaceOp(op, op->getOperand(element.getArgNumber()));
    return success();
  }
};

/// Reads a size off an op's operands, so that asking for it keeps no
/// intermediate tensor alive.
struct ResolveDim : OpRewritePattern<tensor::DimOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(tensor::DimOp op,
                                PatternRewriter &rewriter) const override {
    auto result = dyn_cast<OpResult>(op.getSource());
    std::optional<int64_t> dim = op.getConstantIndex();
    if (!result || !dim || !isa<BMMDialect>(result.getOwner()->getDialect()) ||
        isa<LaunchOp, CompositeOp>(result.getOwner()))
      return failure();
    RankedTensorType type = getTensorType(result);
    if (*dim < 0 || *dim >= type.getRank() || !type.isDynamicDim(*dim))
      return failure();

    Operation *source = result.getOwner();
    auto measure = [&](Value tensor) {
      return rewriter.createOrFold<tensor::DimOp>(op.getLoc(), tensor, *dim);
    };
    auto fused = dyn_cast<FusedOp>(source);
    if (auto sizes = getSizeOperands(source)) {
      rewriter.replaceOp(op, (*sizes)[type.getDynamicDimIndex(*dim)].get());
    } else if (isa<InsertOp, ScatterOp, PlaceOp>(source)) {
      rewriter.replaceOp(op, measure(source->getOperand(1)));
    } else if (fused && fused.getUpdated()) {
      rewriter.replaceOp(op, measure(fused.getUpdated()->get()));
    } else if (auto concat = dyn_cast<ConcatOp>(source)) {
      Value size = measure(concat.getParts()[0]);
      if (concat.getDimension() == uint64_t(*dim))
        for (Value part : concat.getParts().drop_front())
          size =
              arith::AddIOp::create(rewriter, op.getLoc(), size, measure(part));
      rewriter.replaceOp(op, size);
    } else if (auto transpose = dyn_cast<TransposeOp>(source)) {
      rewriter.replaceOpWithNewOp<tensor::DimOp>(
          op, transpose.getInput(), transpose.getPermutation()[*dim]);
    } else {
      auto nest = cast<LoopNestOpInterface>(source);
      AffineMap map = nest.getLoopMaps()[source->getNumOperands() +
                                         result.getResultNumber()];
      if (getPartsOf(nest, map.getDimPosition(*dim)))
        return failure();
      OperandDim from = getLoopFollowers(nest)[map.getDimPosition(*dim)][0];
      rewriter.replaceOpWithNewOp<tensor::DimOp>(
          op, source->getOperand(from.operand), from.dim);
    }
    return success();
  }
};

} // namespace

void BMMDialect::getCanonicalizationPatterns(RewritePatternSet &set) const {
  // Views fold first: a batch's fate depends on which factor is shared.
  set.add<FoldTransposedFactor, FoldBroadcastBatch>(getContext(),
                                                    /*benefit=*/2);
  set.add<FoldBatch, SimplifyPointwiseInputs, FoldSignOfPosition,
          EraseIdentityPointwise, ResolveDim>(getContext());
}
