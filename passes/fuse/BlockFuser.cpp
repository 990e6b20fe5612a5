//===- BlockFuser.cpp - From the ops of a block to fused ops --------------===//

#include "passes/fuse/BlockFuser.h"

#include "passes/fuse/Grouping.h"

using namespace mlir;
using namespace mlir::bmm;

/// Has the group that computes `value` write it with all its views applied.
static void absorbViews(Grouping &all, Value value) {
  SmallVector<Operation *> chain;
  Group *group =
      all.groupOf.lookup(skipRearrangements(value, chain).getDefiningOp());
  // Reshapes at the end cost nothing.
  auto *last = llvm::find_if(chain, llvm::IsaPred<TransposeOp>);
  Views views;
  if (group && last != chain.end() && !isa<ScatterOp>(group->ops[0]) &&
      group->hasRoom(*last) &&
      all.lookThroughViews(*group, (*last)->getResult(0), views))
    all.addViews(*group, views);
}

/// Has a product write its result in rows, if they are all that `table` is
/// read by.
static void absorbTurn(Grouping &all, OpOperand &table) {
  SmallVector<Operation *> views;
  Group *group = all.groupOf.lookup(
      skipRearrangements(table.get(), views).getDefiningOp());
  if (!group || group->products.empty() ||
      getNominal(all.shapes.getLayout(table.get()).strides.back()) <= 1)
    return;
  for (Operation *view : llvm::reverse(views))
    if (!view->getOperand(0).hasOneUse())
      return;
    else if (auto turn = dyn_cast<TransposeOp>(view);
             turn &&
             turn.getPermutation().back() + 1 != turn.getType().getRank())
      return absorbViews(all, turn);
}

/// A kernel can write a transposed result directly. From a view, it would
/// take a copy to return it, to insert it or, for some readers, to reshape
/// it.
static void absorbWrittenViews(Grouping &all) {
  for (Operation &op : all.block)
    for (OpOperand &use : op.getOpOperands()) {
      if (isa<func::ReturnOp, ConcatOp>(op) ||
          (isa<InsertOp>(op) && use.getOperandNumber() == 0)) {
        absorbViews(all, use.get());
        continue;
      }
      if (isa<PointwiseOp>(op) && isTable(use))
        absorbTurn(all, use);
      Group *reader = isView(&op) ? nullptr : all.groupOf.lookup(&op);
      if (!reader || reader->indexings.contains(use.get()))
        continue;
      SmallVector<Operation *> views;
      skipRearrangements(reader->lookBehindCopies(use, all.shapes).first,
                         views);
      for (Operation *view : views)
        if (!all.shapes.isFree(view) && !all.groupOf.contains(view))
          absorbViews(all, view->getOperand(0));
    }
}

/// Keeps what is in no level's group from running earlier than it must, which
/// would hold its result in memory for longer.
static void delaySideWork(Grouping &all) {
  for (Operation &op : llvm::reverse(all.block)) {
    if (all.getAnchor(&op) != &op || !all.latestLevelOf.contains(&op))
      continue;
    unsigned level = all.latestLevelOf[&op];
    Group *group = all.groupOf.lookup(&op);
    for (Operation *member : group ? group->ops : SmallVector<Operation *>{&op})
      for (Operation *user : member->getUsers())
        if (Operation *anchor =
                all.getAnchor(all.block.findAncestorOpInBlock(*user));
            anchor != &op)
          level = std::min(level, all.levelOf[anchor] -
                                      !all.latestLevelOf.contains(anchor));
    all.levelOf[&op] = std::max(all.levelOf[&op], level);
  }
}

/// Brings each group's members together. A product's group opens its level;
/// any other stands where its root did.
static void reorder(Grouping &all) {
  DenseMap<Operation *, unsigned> position;
  for (auto [index, op] : llvm::enumerate(all.block))
    position[&op] = index;
  auto getKey = [&](Operation *op) {
    Operation *anchor = all.getAnchor(op);
    return std::tuple(all.levelOf[anchor], position[anchor], position[op]);
  };
  auto ops = llvm::map_to_vector(
      all.block, [&](Operation &op) { return std::pair(getKey(&op), &op); });
  llvm::sort(ops);
  for (Group &group : all.groups)
    group.ops.clear();
  for (Operation *op : llvm::make_second_range(ops)) {
    op->moveBefore(&all.block, all.block.end());
    if (Group *group = all.groupOf.lookup(op))
      group->ops.push_back(op);
  }
}

void bmm::fuseBlock(Block &block, ShapeAnalysis &shapes, SideProducts beside,
                    bool remarks) {
  Grouping all(block, shapes, std::move(beside), remarks);
  growEpilogues(all);
  placeProducers(all);
  absorbWrittenViews(all);
  delaySideWork(all);
  reorder(all);
  for (Group &group : all.groups)
    group.emit(shapes);
  // A view that a group has looked through would still count as a reader.
  eraseUnusedViews(block);
}
