//===- Group.cpp - Building a bmm.fused from its members ------------------===//

#include "passes/fuse/Group.h"

#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {

class GroupEmitter {
public:
  explicit GroupEmitter(Group &group)
      : group(group), loops(group.space.getLoops()), builder(group.ops.back()),
        scalar(builder.getContext()), body(std::make_unique<Block>()) {
    scalar.setInsertionPointToStart(body.get());
  }

  void emit() {
    Location loc = builder.getFusedLoc(llvm::map_to_vector(
        group.ops, [](Operation *op) { return op->getLoc(); }));
    for (Operation *op : group.ops)
      elements[op->getResult(0)] = emitMember(op);

    SmallVector<Value> escaping;
    SmallVector<unsigned> resultOf;
    for (Operation *op : group.ops)
      if (llvm::any_of(op->getUsers(), [&](Operation *user) {
            return user->getNumResults() != 1 ||
                   !group.indexings.contains(user->getResult(0));
          })) {
        escaping.push_back(op->getResult(0));
        resultOf.push_back(addResult(escaping.back()));
      }

    if (!escaping.empty()) {
      YieldOp::create(scalar, loc, yielded);
      auto fused = FusedOp::create(builder, loc, resultTypes, factors, inputs,
                                   builder.getAffineMapArrayAttr(maps),
                                   Precision::Full, ScheduleAttr());
      if (auto matmul = dyn_cast_if_present<MatmulOpInterface>(
              group.product.getOperation()))
        fused.setPrecision(matmul.getPrecision());
      if (auto reduce =
              dyn_cast_if_present<ReduceOp>(group.product.getOperation()))
        fused.setCombiner(reduce.getCombiner());
      fused.getRegion().push_back(body.release());
      for (auto [value, result] : llvm::zip(escaping, resultOf))
        value.replaceAllUsesWith(
            reshape(fused.getResult(result), getTensorType(value).getShape()));
    }
    for (Operation *op : llvm::reverse(group.ops))
      op->erase();
  }

private:
  /// The shape and map of a tensor once each of its loops has a dimension.
  std::pair<SmallVector<int64_t>, AffineMap> expand(Value tensor,
                                                    const Indexing &indexing) {
    SmallVector<int64_t> shape;
    SmallVector<AffineExpr> indices;
    for (auto [dim, size] :
         llvm::zip(indexing, getTensorType(tensor).getShape())) {
      LoopList leaves = group.space.getLeaves(dim);
      for (unsigned loop : leaves) {
        shape.push_back(leaves.size() == 1 ? size : group.space.getSize(loop));
        indices.push_back(
            builder.getAffineDimExpr(llvm::find(loops, loop) - loops.begin()));
      }
      if (leaves.empty()) {
        shape.push_back(size);
        indices.push_back(builder.getAffineConstantExpr(0));
      }
    }
    return {shape,
            AffineMap::get(loops.size(), 0, indices, builder.getContext())};
  }

  /// Reshapes `tensor`. Its `?`s are never split or merged, so they carry over
  /// in order.
  Value reshape(Value tensor, ArrayRef<int64_t> shape) {
    RankedTensorType type = getTensorType(tensor);
    if (type.getShape() == shape)
      return tensor;
    SmallVector<Value> sizes =
        tensor::createDynamicDimValues(builder, tensor.getLoc(), tensor);
    return builder.createOrFold<ReshapeOp>(tensor.getLoc(), type.clone(shape),
                                           tensor, sizes);
  }

  Value addOperand(Value tensor, const Indexing &indexing) {
    auto [shape, map] = expand(tensor, indexing);
    maps.push_back(map);
    return reshape(tensor, shape);
  }

  /// The element of `tensor`, which is no member, that `indexing` selects.
  Value read(Value tensor, const Indexing &indexing) {
    Value &element = reads[{tensor, expand(tensor, indexing).second}];
    if (!element) {
      inputs.push_back(addOperand(tensor, indexing));
      element =
          body->addArgument(getElementTypeOrSelf(tensor), tensor.getLoc());
    }
    return element;
  }

  /// The number of the result that holds `member`, up to a reshape.
  unsigned addResult(Value member) {
    const Indexing &indexing = group.indexings[member];
    LoopList order = group.space.flatten(indexing);
    for (auto [index, value] : llvm::enumerate(yielded))
      if (value == elements[member] && resultOrders[index] == order)
        return index;
    auto [shape, map] = expand(member, indexing);
    maps.push_back(map);
    resultTypes.push_back(getTensorType(member).clone(shape));
    resultOrders.push_back(order);
    yielded.push_back(elements[member]);
    return yielded.size() - 1;
  }

  Value emitMember(Operation *op) {
    if (op == group.product)
      return emitProduct();
    if (isView(op))
      return elements[op->getOperand(0)];

    auto pointwise = cast<PointwiseOp>(op);
    IRMapping mapping;
    for (auto [index, input] : llvm::enumerate(pointwise.getInputs())) {
      Value element = elements.lookup(input);
      if (!element)
        element =
            read(input, Group::getOperandIndexing(pointwise, index,
                                                  group.indexings[pointwise]));
      mapping.map(pointwise.getBody()->getArgument(index), element);
    }
    for (Operation &inner : pointwise.getBody()->without_terminator())
      scalar.clone(inner, mapping);
    return mapping.lookup(pointwise.getBody()->getTerminator()->getOperand(0));
  }

  Value emitProduct() {
    LoopNestOpInterface product = group.product;
    for (auto [factor, map] :
         llvm::zip(product->getOperands(), product.getLoopMaps()))
      factors.push_back(addOperand(factor, compose(map, group.productLoops)));
    Type type = getElementTypeOrSelf(product->getResult(0));
    Value sum = body->addArgument(getSumType(type), product.getLoc());
    if (sum.getType() == type)
      return sum;
    return arith::TruncFOp::create(scalar, product.getLoc(), type, sum);
  }

  Group &group;
  LoopList loops;
  OpBuilder builder, scalar;
  std::unique_ptr<Block> body;

  /// The scalar that stands for each member's result.
  DenseMap<Value, Value> elements;
  DenseMap<std::pair<Value, AffineMap>, Value> reads;
  SmallVector<Value> factors, inputs, yielded;
  SmallVector<AffineMap> maps;
  SmallVector<Type> resultTypes;
  SmallVector<LoopList> resultOrders;
};

} // namespace

void Group::emit() { GroupEmitter(*this).emit(); }
