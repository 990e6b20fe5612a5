//===- Grouping.cpp - The groups of a block, while they grow --------------===//

#include "passes/fuse/Grouping.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/fuse/Gathers.h"
#include "passes/fuse/Unpacking.h"

using namespace mlir;
using namespace mlir::bmm;

Grouping::Grouping(Block &block, ShapeAnalysis &shapes, SideProducts beside,
                   bool remarks)
    : block(block), shapes(shapes), beside(std::move(beside)),
      gathers(numberGatheredRows(block, shapes)),
      decoders(findFp8Decoders(block)), remarks(remarks) {}

bool Grouping::succeeds(Operation *op, StringRef obstacle,
                        StringRef with) const {
  if (remarks && !obstacle.empty())
    emitRemark(op->getLoc()) << "not fused with " << with << ": " << obstacle;
  return obstacle.empty();
}

Operation *Grouping::getAnchor(Operation *op) const {
  Group *group = groupOf.lookup(op);
  return group ? group->ops.front() : op;
}

void Grouping::add(Group &group, Operation *op, const Indexing &indexing) {
  group.ops.push_back(op);
  group.indexings[op->getResult(0)] = indexing;
  group.inputs.erase(op->getResult(0));
  groupOf[op] = &group;
  group.scalarOps += isa<ReduceOp>(op) ? 3 : 0;
  if (auto pointwise = dyn_cast<PointwiseOp>(op))
    group.scalarOps += pointwise.getBody()->getOperations().size();
  if (isa<PointwiseOp, ScatterOp>(op) || beside.sides.contains(op))
    for (Value input : op->getOperands())
      if (!group.indexings.contains(input))
        group.inputs.insert(input);
}

void Grouping::addViews(Group &group, const Views &views) {
  for (const auto &[view, indexing] : views)
    if (!groupOf.contains(view))
      add(group, view, indexing);
}

void Grouping::addProduct(Group &group, LoopNestOpInterface product) {
  group.products.push_back(product);
  add(group, product,
      compose(product.getLoopMaps().back(), group.productLoops));
}

Group &Grouping::makeProductGroup(LoopNestOpInterface product) {
  Group &group = groups.emplace_back();
  group.productLoops = addLoops(group, shapes.getLoopSizes(product));
  for (const LoopList &loops : llvm::reverse(group.productLoops))
    if (&loops == &group.productLoops.back() || isa<GroupedMatmulOp>(*product))
      group.space.keepWhole(loops);
  addProduct(group, product);
  return group;
}

Indexing bmm::addLoops(Group &group, ArrayRef<AffineExpr> sizes) {
  Indexing indexing;
  for (AffineExpr size : sizes)
    indexing.push_back(group.space.addLoop(size));
  return indexing;
}

bool bmm::fillIn(const Group &group, Indexing &indexing,
                 ArrayRef<AffineExpr> shape) {
  for (auto [loops, size] : llvm::zip(indexing, shape)) {
    if (!loops.empty() || size == 1)
      continue;
    if (group.row.empty() || size != group.space.getSize(group.row[0]))
      return false;
    loops = group.row;
  }
  LoopList all = group.space.flatten(indexing);
  return llvm::SmallDenseSet<unsigned>(llvm::from_range, all).size() ==
         all.size();
}

std::optional<Indexing> Grouping::lookThroughViews(Group &group, Value value,
                                                   Views &views) {
  SmallVector<Operation *> chain;
  while (!group.indexings.contains(value)) {
    Operation *view = value.getDefiningOp();
    if (!isView(view) || isa<SliceOp>(view))
      return std::nullopt;
    chain.push_back(view);
    value = view->getOperand(0);
  }
  std::optional<Indexing> indexing = group.indexings[value];
  for (Operation *view : llvm::reverse(chain)) {
    Extents shape = shapes.getSizes(view->getResult(0));
    if (auto transpose = dyn_cast<TransposeOp>(view)) {
      indexing = applyPermutation(*indexing, transpose.getPermutation());
    } else if (auto broadcast = dyn_cast<BroadcastOp>(view)) {
      Indexing spread(shape.size());
      for (auto [dim, loops] : llvm::zip(broadcast.getDimensions(), *indexing))
        spread[dim] = loops;
      if (!fillIn(group, *(indexing = spread), shape))
        return std::nullopt;
    } else if (!(indexing = group.space.reshape(*indexing, shape))) {
      return std::nullopt;
    }
    views.emplace_back(view, *indexing);
  }
  return indexing;
}
