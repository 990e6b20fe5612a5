//===- LinalgToBMM.cpp - Importing linalg ---------------------------------===//

#include "passes/Passes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Iterators.h"
#include "passes/import/Structured.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_CONVERTLINALGTOBMM
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;
using linalg::LinalgOp;

/// The tensors that replace the results of a linalg op, if it can be imported.
static SmallVector<Value> importLinalg(ImplicitLocOpBuilder &builder,
                                       LinalgOp op) {
  if (!op.hasPureTensorSemantics())
    return {};
  if (isImportableContraction(op))
    return {importContraction(builder, op)};
  if (isImportableReduction(op))
    return {importReduction(builder, op)};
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
      sizes.push_back(shape ? getAsIndex(builder, shape.getElements()[dim])
                            : Value());
      if (!sizes.back())
        return {};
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

namespace {

struct ConvertLinalgToBMM
    : bmm::impl::ConvertLinalgToBMMBase<ConvertLinalgToBMM> {
  void runOnOperation() override {
    simplify(getOperation());
    getOperation()->walk([](Operation *op) {
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      SmallVector<Value> results;
      if (auto structured = dyn_cast<LinalgOp>(op))
        results = importLinalg(builder, structured);
      else if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                   tensor::ReshapeOp, tensor::CastOp>(op))
        results = importReshape(builder, op);
      else if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op);
               softmax && isImportableSoftmax(softmax))
        results = {importSoftmax(builder, softmax)};
      else if (auto constant = dyn_cast<arith::ConstantOp>(op);
               Value tensor = constant ? importConstant(builder, constant)
                                       : importWindow(builder, op))
        results = {tensor};
      if (results.empty())
        return;
      op->replaceAllUsesWith(results);
      op->erase();
    });
    // What only served as `outs`, or gave a region a scalar, is dead now.
    getOperation()->walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) {
          if ((isView(op) ||
               isa<tensor::EmptyOp, tensor::DimOp, tensor::ExtractOp,
                   tensor::FromElementsOp, PointwiseOp>(op) ||
               isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
                   op->getDialect())) &&
              op->use_empty())
            op->erase();
        });
  }
};

} // namespace
