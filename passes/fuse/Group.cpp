//===- Group.cpp - Building a bmm.fused from its members ------------------===//

#include "passes/fuse/Group.h"

#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::bmm;

bool Group::hasRoom(Operation *op) const {
  size_t scalars = scalarOps, reads = inputs.size();
  if (auto pointwise = dyn_cast<PointwiseOp>(op)) {
    scalars += pointwise.getBody()->getOperations().size();
    reads += llvm::count_if(pointwise.getInputs(), [&](Value input) {
      return !indexings.contains(input) && !inputs.contains(input);
    });
  }
  // What would be written if nothing joined after `op`.
  auto escapes = [&](Operation *member) {
    return llvm::any_of(member->getUsers(), [&](Operation *user) {
      return user != op && (user->getNumResults() != 1 ||
                            !indexings.contains(user->getResult(0)));
    });
  };
  size_t writes = llvm::count_if(ops, escapes) + escapes(op);

  // A tensor has an address, a stride for each loop, and maybe a tensor map.
  // Scheduling may add loops for M, N and the parts of K.
  constexpr size_t kWord = 8, kTensorMap = 128, kSpare = 256;
  size_t mapped = writes + (products.empty() ? 0 : products.size() + 1),
         loops = space.getLoops().size() + 3;
  size_t bytes = (reads + mapped + 1) * (loops + 1) * kWord + kSpare +
                 (products.empty() ? 0 : mapped * kTensorMap);
  return scalars <= kMaxScalarOps && reads <= kMaxInputs &&
         writes <= kMaxOutputs && bytes <= size_t(kMaxParameterBytes);
}

Indexing Group::getIndexing(OpOperand &use) const {
  auto user = cast<LoopNestOpInterface>(use.getOwner());
  Indexing loops = llvm::is_contained(products, user)
                       ? productLoops
                       : indexings.at(user->getResult(0));
  if (reductions.contains(user))
    loops.push_back(reductions.at(user));
  return compose(user.getLoopMaps()[use.getOperandNumber()], loops);
}

namespace {
/// A region under construction, with the tensors that its arguments read.
struct Scope {
  std::unique_ptr<Block> block = std::make_unique<Block>();
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  DenseMap<std::pair<Value, AffineMap>, Value> reads;
};

class GroupEmitter {
public:
  explicit GroupEmitter(Group &group)
      : group(group), loops(group.space.getLoops()), builder(group.ops.back()),
        scalar(builder.getContext()),
        loc(builder.getFusedLoc(llvm::map_to_vector(
            group.ops, [](Operation *op) { return op->getLoc(); }))) {}

  void emit() {
    if (!group.products.empty())
      emitFactors();
    scalar.setInsertionPointToEnd(epilogue.block.get());
    for (Operation *op : group.ops)
      if (!group.prologue.contains(op) && !elements.contains(op->getResult(0)))
        elements[op->getResult(0)] = emitMember(op, epilogue);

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
      FusedOp fused = createOp();
      for (auto [value, result] : llvm::zip(escaping, resultOf))
        value.replaceAllUsesWith(
            reshape(fused.getResult(result), getTensorType(value).getShape()));
    }
    for (Operation *op : llvm::reverse(group.ops))
      op->erase();
  }

private:
  FusedOp createOp() {
    YieldOp::create(scalar, loc, yielded);
    ValueRange sources = prologue.operands;
    auto maps = llvm::to_vector(
        llvm::concat<AffineMap>(prologue.maps, epilogue.maps, resultMaps));
    auto fused = FusedOp::create(
        builder, loc, resultTypes, sources.take_front(factors),
        sources.drop_front(factors), epilogue.operands,
        builder.getAffineMapArrayAttr(maps), Precision::Full, ScheduleAttr());
    Operation *root =
        group.products.empty() ? nullptr : group.products[0].getOperation();
    if (auto matmul = dyn_cast_or_null<MatmulOpInterface>(root))
      fused.setPrecision(matmul.getPrecision());
    if (auto reduce = dyn_cast_or_null<ReduceOp>(root))
      fused.setCombiner(reduce.getCombiner());
    fused.getRegion().push_back(epilogue.block.release());
    if (!group.prologue.empty())
      fused.getPrologue().push_back(prologue.block.release());
    return fused;
  }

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

  Value addOperand(Scope &scope, Value tensor, const Indexing &indexing) {
    auto [shape, map] = expand(tensor, indexing);
    scope.maps.push_back(map);
    scope.operands.push_back(reshape(tensor, shape));
    return scope.reads[{tensor, map}] = scope.block->addArgument(
               getElementTypeOrSelf(tensor), tensor.getLoc());
  }

  /// The element that a member reads through `use`.
  Value read(Scope &scope, OpOperand &use) {
    if (Value element = elements.lookup(use.get()))
      return element;
    Indexing indexing = group.getIndexing(use);
    Value known =
        scope.reads.lookup({use.get(), expand(use.get(), indexing).second});
    return known ? known : addOperand(scope, use.get(), indexing);
  }

  /// The number of the result that holds `member`, up to a reshape.
  unsigned addResult(Value member) {
    const Indexing &indexing = group.indexings[member];
    LoopList order = group.space.flatten(indexing);
    for (auto [index, value] : llvm::enumerate(yielded))
      if (value == elements[member] && resultOrders[index] == order)
        return index;
    auto [shape, map] = expand(member, indexing);
    resultMaps.push_back(map);
    resultTypes.push_back(getTensorType(member).clone(shape));
    resultOrders.push_back(order);
    yielded.push_back(elements[member]);
    return yielded.size() - 1;
  }

  Value emitMember(Operation *op, Scope &scope) {
    if (isView(op))
      return elements[op->getOperand(0)];
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return emitReduction(reduce, read(scope, op->getOpOperand(0)));
    Block *body = cast<PointwiseOp>(op).getBody();
    IRMapping mapping;
    for (OpOperand &input : op->getOpOperands())
      mapping.map(body->getArgument(input.getOperandNumber()),
                  read(scope, input));
    for (Operation &inner : body->without_terminator())
      scalar.clone(inner, mapping);
    return mapping.lookup(body->getTerminator()->getOperand(0));
  }

  /// A sum as the result of `op`.
  Value round(Value sum, Operation *op) {
    Type type = getElementTypeOrSelf(op->getResult(0));
    return sum.getType() == type
               ? sum
               : arith::TruncFOp::create(scalar, op->getLoc(), type, sum);
  }

  Value emitReduction(ReduceOp op, Value value) {
    if (isHalf(value.getType()))
      value = arith::ExtFOp::create(scalar, op.getLoc(), scalar.getF32Type(),
                                    value);
    auto across =
        llvm::map_to_vector(group.space.getLeaves(group.reductions[op]),
                            [&](unsigned loop) -> int64_t {
                              return llvm::find(loops, loop) - loops.begin();
                            });
    if (!across.empty())
      value = AcrossOp::create(scalar, op.getLoc(), op.getCombiner(), across,
                               value);
    return round(value, op);
  }

  /// The use through which the prologue reads the tensor that stands as
  /// `factor`: one of the factor's own size.
  OpOperand &findSource(OpOperand &factor) {
    OpOperand *use = &factor;
    while (group.indexings.contains(use->get())) {
      Operation *member = use->get().getDefiningOp();
      use = llvm::find_if(member->getOpOperands(), [&](OpOperand &operand) {
        return isView(member) || getTensorType(operand.get()).getShape() ==
                                     getTensorType(use->get()).getShape();
      });
    }
    return *use;
  }

  void emitFactors() {
    SmallVector<OpOperand *> uses;
    for (LoopNestOpInterface product : group.products)
      for (OpOperand &use : product->getOpOperands().drop_front(!uses.empty()))
        uses.push_back(&use);
    factors = uses.size();
    for (OpOperand *use : uses)
      addOperand(prologue, findSource(*use).get(),
                 group.getIndexing(findSource(*use)));

    scalar.setInsertionPointToStart(prologue.block.get());
    SmallVector<Value> values;
    for (auto [factor, use] : llvm::enumerate(uses)) {
      // Each factor's prologue has that factor's argument to itself.
      prologue.reads.clear();
      Value source = prologue.block->getArgument(factor);
      prologue.reads[{findSource(*use).get(), prologue.maps[factor]}] = source;
      for (Operation *op : group.ops)
        if (group.prologue.contains(op) && group.prologue[op] == factor)
          elements[op->getResult(0)] = emitMember(op, prologue);
      values.push_back(
          group.indexings.contains(use->get()) ? elements[use->get()] : source);
    }
    YieldOp::create(scalar, loc, values);

    scalar.setInsertionPointToEnd(epilogue.block.get());
    for (LoopNestOpInterface product : group.products) {
      Type type = getSumType(getElementTypeOrSelf(product->getResult(0)));
      elements[product->getResult(0)] =
          round(epilogue.block->addArgument(type, product.getLoc()), product);
    }
  }

  Group &group;
  LoopList loops;
  OpBuilder builder, scalar;
  Location loc;
  /// The prologue's first operands are the factors.
  Scope prologue, epilogue;
  size_t factors = 0;

  /// The scalar that stands for each member's result.
  DenseMap<Value, Value> elements;
  SmallVector<Value> yielded;
  SmallVector<AffineMap> resultMaps;
  SmallVector<Type> resultTypes;
  SmallVector<LoopList> resultOrders;
};

} // namespace

void Group::emit() { GroupEmitter(*this).emit(); }
