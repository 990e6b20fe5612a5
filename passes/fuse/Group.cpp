//===- Group.cpp - Building a bmm.fused from its members ------------------===//

#include "passes/fuse/Group.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/fuse/FreshTables.h"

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
  reads += isProduct(op) ? 2 : 0;
  // What would be written if nothing joined after `op`.
  auto escapes = [&](Operation *member) {
    return llvm::any_of(member->getUsers(), [&](Operation *user) {
      return user != op && (user->getNumResults() != 1 ||
                            !indexings.contains(user->getResult(0)));
    });
  };
  size_t writes = llvm::count_if(ops, escapes) + escapes(op);

  return fits(scalars, reads, writes, space.getLoops().size(), products.size());
}

bool Group::fits(size_t scalars, size_t reads, size_t writes, size_t loops,
                 size_t products) {
  // A tensor has an address, a stride for each loop, and maybe a tensor map.
  // Scheduling may add loops for M, N and the parts of K.
  constexpr size_t kWord = 8, kTensorMap = 128, kSpare = 256, kAddedLoops = 3;
  size_t mapped = writes + (products ? products + 1 : 0);
  size_t bytes = (reads + mapped + 1) * (loops + kAddedLoops + 1) * kWord +
                 kSpare + (products ? mapped * kTensorMap : 0);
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
  if (auto scatter = dyn_cast<ScatterOp>(*user)) {
    loops.erase(loops.begin(), loops.begin() + scatter.getIndices().size());
    loops.push_back(ordered);
  }
  return compose(user.getLoopMaps()[use.getOperandNumber()], loops);
}

std::optional<Indexing> bmm::invertView(Operation *view,
                                        const Indexing &indexing,
                                        IterationSpace &space,
                                        ShapeAnalysis &shapes) {
  if (auto transpose = dyn_cast<TransposeOp>(view))
    return applyPermutation(
        indexing, invertPermutationVector(transpose.getPermutation()));
  return space.reshape(indexing, shapes.getSizes(view->getOperand(0)));
}

Expanded bmm::expand(const IterationSpace &space, ShapeAnalysis &shapes,
                     Value tensor, const Indexing &indexing, unsigned indexed) {
  Builder builder(tensor.getContext());
  LoopList loops = space.getLoops();
  Expanded result;
  SmallVector<AffineExpr> indices;
  for (auto [dim, own, size, stated] :
       llvm::enumerate(indexing, shapes.getSizes(tensor),
                       getTensorType(tensor).getShape())) {
    LoopList leaves = space.getLeaves(own);
    for (unsigned loop : leaves)
      indices.push_back(
          builder.getAffineDimExpr(llvm::find(loops, loop) - loops.begin()));
    if (dim < indexed || leaves.size() == 1) {
      result.sizes.push_back(size);
      result.shape.push_back(stated);
      continue;
    }
    Extents parts = llvm::map_to_vector(
        leaves, [&](unsigned loop) { return space.getSize(loop); });
    if (leaves.empty()) {
      parts.push_back(builder.getAffineConstantExpr(1));
      indices.push_back(builder.getAffineConstantExpr(0));
    }
    result.sizes.append(parts);
    result.shape.append(getShape(parts));
  }
  result.map =
      getTableMap(loops.size(), indexed, indices, builder.getContext());
  return result;
}

std::pair<Value, Indexing> Group::lookBehindCopies(OpOperand &use,
                                                   ShapeAnalysis &shapes) {
  std::pair<Value, Indexing> found(use.get(), getIndexing(use));
  SmallVector<Operation *> views;
  skipRearrangements(use.get(), views);
  if (isTable(use))
    return found;
  // A product's M and N stay long.
  IterationSpace trial = space;
  if (!products.empty() && isa<MatmulOpInterface>(*products[0]))
    for (const LoopList &loops : ArrayRef(productLoops).take_back(3))
      trial.keepWhole(trial.getLeaves(loops));
  std::optional<Indexing> indexing = found.second;
  for (Operation *view : views) {
    if (!(indexing = invertView(view, *indexing, trial, shapes)))
      break;
    if (!shapes.isFree(view)) {
      space.adoptSplits(trial);
      found = {view->getOperand(0), *indexing};
    }
  }
  return found;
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
  GroupEmitter(Group &group, ShapeAnalysis &shapes)
      : group(group), shapes(shapes),
        loc(FusedLoc::get(
            group.ops[0]->getContext(),
            llvm::map_to_vector(group.ops,
                                [](Operation *op) { return op->getLoc(); }))),
        builder(loc, group.ops.back()), scalar(builder.getContext()) {}

  void emit() {
    findSources();
    loops = group.space.getLoops();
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
      countUnfollowedLoops();
      FusedOp fused = createOp();
      for (auto [value, result] : llvm::zip(escaping, resultOf))
        value.replaceAllUsesWith(
            shapes.reshapeLike(builder, fused.getResult(result), value));
    }
    for (Operation *op : llvm::reverse(group.ops))
      op->erase();
  }

private:
  /// Sibling products must all be read alike, and so are read as they are.
  void findSources() {
    for (Operation *op : group.ops)
      if (!isView(op))
        for (OpOperand &use : op->getOpOperands())
          if (!group.indexings.contains(use.get()))
            sources[&use] = (group.products.size() > 1 && isProduct(op)) ||
                                    isa<GroupedMatmulOp>(op)
                                ? std::pair(use.get(), group.getIndexing(use))
                                : group.lookBehindCopies(use, shapes);
  }

  /// Only an operand can give the size of a loop that a result lacks. Members
  /// that are constant along it have none, so an iota stands in.
  void countUnfollowedLoops() {
    llvm::SmallBitVector lacked(loops.size());
    for (AffineMap map : resultMaps)
      lacked |= getUnusedDimsBitVector(map);
    for (AffineMap map : llvm::concat<AffineMap>(prologue.maps, epilogue.maps))
      lacked &= getUnusedDimsBitVector(map);
    for (unsigned loop : lacked.set_bits()) {
      epilogue.operands.push_back(
          shapes.countAlong(builder, builder.getAffineConstantExpr(0),
                            group.space.getSize(loops[loop]), 0, 1));
      epilogue.maps.push_back(
          AffineMap::get(loops.size(), 0, builder.getAffineDimExpr(loop)));
      epilogue.block->addArgument(builder.getI64Type(), loc);
    }
  }

  FusedOp createOp() {
    YieldOp::create(scalar, loc, yielded);
    ValueRange read = prologue.operands;
    auto maps = llvm::to_vector(
        llvm::concat<AffineMap>(prologue.maps, epilogue.maps, resultMaps));
    auto fused =
        FusedOp::create(builder, loc, resultTypes, read.take_front(factors),
                        read.drop_front(factors), epilogue.operands, maps);
    Operation *root =
        group.products.empty() ? nullptr : group.products[0].getOperation();
    if (auto matmul = dyn_cast_or_null<MatmulOpInterface>(root))
      fused.setPrecision(matmul.getPrecision());
    if (auto grouped = dyn_cast_or_null<GroupedMatmulOp>(root)) {
      fused.setPrecision(grouped.getPrecision());
      fused.setGroups(grouped.getEnds(),
                      getKey(grouped.getEndsMutable()).second,
                      grouped.getCut());
    }
    if (auto reduce = dyn_cast_or_null<ReduceOp>(root))
      fused.setCombiner(reduce.getCombiner());
    fused.getRegion().push_back(epilogue.block.release());
    if (!group.prologue.empty())
      fused.getPrologue().push_back(prologue.block.release());
    (void)shapes.visit(fused);
    return fused;
  }

  Expanded expand(Value tensor, const Indexing &indexing, unsigned indexed) {
    return bmm::expand(group.space, shapes, tensor, indexing, indexed);
  }

  static unsigned countIndexed(OpOperand &use) {
    return cast<LoopNestOpInterface>(use.getOwner())
        .getLoopMaps()[use.getOperandNumber()]
        .getNumSymbols();
  }

  /// What `use` reads, and how.
  std::pair<Value, AffineMap> getKey(OpOperand &use) {
    const auto &[tensor, indexing] = sources.at(&use);
    return {tensor, expand(tensor, indexing, countIndexed(use)).map};
  }

  Value addOperand(Scope &scope, OpOperand &use) {
    const auto &[tensor, indexing] = sources.at(&use);
    auto [sizes, shape, map] = expand(tensor, indexing, countIndexed(use));
    scope.maps.push_back(map);
    scope.operands.push_back(shapes.reshape(builder, tensor, sizes, shape));
    return scope.block->addArgument(
        getArgumentType(getElementTypeOrSelf(tensor), map.getNumSymbols()),
        tensor.getLoc());
  }

  /// The element that a member reads through `use`, or the table.
  Value read(Scope &scope, OpOperand &use) {
    if (Value element = elements.lookup(use.get()))
      return element;
    Value &known = scope.reads[getKey(use)];
    return known ? known : known = addOperand(scope, use);
  }

  /// The number of the result that holds `member`, up to a reshape.
  unsigned addResult(Value member) {
    const Indexing &indexing = group.indexings[member];
    LoopList order = group.space.flatten(indexing);
    for (auto [index, value] : llvm::enumerate(yielded))
      if (value == elements[member] && resultOrders[index] == order)
        return index;
    auto [sizes, shape, map] =
        expand(member, indexing, bmm::countIndexed(elements[member]));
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
    if (auto scatter = dyn_cast<ScatterOp>(op))
      return emitUpdate(scatter);
    if (isa<MatmulOpInterface>(op))
      return emitSideProduct(op);
    Block *body = cast<PointwiseOp>(op).getBody();
    IRMapping mapping;
    for (OpOperand &input : op->getOpOperands())
      mapping.map(body->getArgument(input.getOperandNumber()),
                  read(scope, input));
    for (Operation &inner : body->without_terminator())
      scalar.clone(inner, mapping);
    return mapping.lookup(body->getTerminator()->getOperand(0));
  }

  Value emitSideProduct(Operation *op) {
    Value lhs = addOperand(epilogue, op->getOpOperand(0)),
          rhs = addOperand(epilogue, op->getOpOperand(1));
    return round(DotOp::create(scalar, op->getLoc(), scalar.getF32Type(),
                               llvm::find(loops, group.reductions[op][0]) -
                                   loops.begin(),
                               lhs, rhs),
                 op);
  }

  Value emitUpdate(ScatterOp op) {
    Value value = read(epilogue, op.getUpdatesMutable());
    SmallVector<Value> indices;
    for (OpOperand &index : op.getIndicesMutable())
      indices.push_back(read(epilogue, index));
    return UpdateOp::create(
        scalar, op.getLoc(), value, addOperand(epilogue, op.getDestMutable()),
        indices, op.getAdd(), op.getWrap(), op.getSkip(), takeFreshStart(op));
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
  /// `factor`: one of the factor's own size, or a table of its rows.
  OpOperand &findSource(OpOperand &factor) {
    OpOperand *use = &factor;
    while (group.indexings.contains(use->get())) {
      Operation *member = use->get().getDefiningOp();
      use = llvm::find_if(member->getOpOperands(), [&](OpOperand &operand) {
        return isView(member) || isTable(operand) ||
               getTensorType(operand.get()).getShape() ==
                   getTensorType(use->get()).getShape();
      });
    }
    return *use;
  }

  void emitFactors() {
    SmallVector<OpOperand *> uses;
    for (LoopNestOpInterface product : group.products)
      for (OpOperand &use :
           product->getOpOperands().take_front(2).drop_front(!uses.empty()))
        uses.push_back(&use);
    factors = uses.size();
    for (OpOperand *use : uses)
      addOperand(prologue, findSource(*use));

    scalar.setInsertionPointToStart(prologue.block.get());
    SmallVector<Value> values;
    for (auto [factor, use] : llvm::enumerate(uses)) {
      // Each factor's prologue has that factor's argument to itself.
      prologue.reads.clear();
      Value source = prologue.block->getArgument(factor);
      prologue.reads[getKey(findSource(*use))] = source;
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
  ShapeAnalysis &shapes;
  LoopList loops;
  Location loc;
  ImplicitLocOpBuilder builder;
  OpBuilder scalar;
  /// For each use of a tensor from outside: what is read, and how.
  DenseMap<OpOperand *, std::pair<Value, Indexing>> sources;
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

void Group::emit(ShapeAnalysis &shapes) { GroupEmitter(*this, shapes).emit(); }
