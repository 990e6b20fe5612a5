//===- Epilogues.cpp - What follows a product or a reduction --------------===//

#include "passes/fuse/Grouping.h"
#include "passes/fuse/Recompute.h"
#include "passes/fuse/RowAnalysis.h"
#include "passes/fuse/Unpacking.h"

using namespace mlir;
using namespace mlir::bmm;

/// Whether `op` is a view that cuts each row into runs that a kernel can
/// reduce.
static bool cutsRows(Operation *op) {
  auto reshape = dyn_cast<ReshapeOp>(op);
  if (!reshape || !reshape.getType().getRank() ||
      !reshape.getInput().getType().getRank())
    return false;
  int64_t length = reshape.getType().getShape().back();
  return WithinOp::isLength(length) &&
         reshape.getInput().getType().getShape().back() > length;
}

namespace {
class ForwardWalk {
public:
  explicit ForwardWalk(Grouping &all)
      : all(all), shapes(all.shapes), rows(all.block, shapes) {}

  void visit(Operation *op) {
    if (isProduct(op) && !all.beside.sides.contains(op))
      return visitProduct(cast<LoopNestOpInterface>(op));
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return visitReduction(reduce);
    if (isa<ScatterOp, InsertOp>(op))
      all.updateOf.try_emplace(skipViews(op->getOperand(1)), op);
    // Nothing that is computed before such an op may be delayed past it. A
    // reader that passed an update would cost a copy of all that it updates.
    if (!isPure(op) || isa<ScatterOp, InsertOp>(op) ||
        op->hasTrait<OpTrait::IsTerminator>() ||
        (op->getNumRegions() && !isa<PointwiseOp>(op)))
      return startLevel(op, nullptr);

    all.latestLevelOf[op] = groupOfLevel.size() - 1;
    unsigned level = 0;
    for (Value operand : op->getOperands())
      level = std::max(level, all.getLevel(operand));
    all.levelOf[op] = level;
    if (auto pointwise = dyn_cast<PointwiseOp>(op);
        pointwise && groupOfLevel[level])
      all.succeeds(op, join(*groupOfLevel[level], pointwise));
  }

private:
  void startLevel(Operation *op, Group *group) {
    all.levelOf[op] = groupOfLevel.size();
    if (group)
      group->level = groupOfLevel.size();
    groupOfLevel.push_back(group);
  }

  //===--------------------------------------------------------------------===//
  // Products and reductions
  //===--------------------------------------------------------------------===//

  Group &startProductGroup(LoopNestOpInterface product) {
    Group &group = all.makeProductGroup(product);
    startLevel(product, &group);
    return group;
  }

  void visitProduct(LoopNestOpInterface op) {
    bool isDecoded = false;
    for (OpOperand &factor : op->getOpOperands().take_front(2)) {
      Coding coding = findCoding(factor, shapes);
      isDecoded |= coding != Coding::None;
      if (coding == Coding::Packed)
        all.packed.insert(&factor);
    }
    // Siblings would leave it no prologue.
    if (all.beside.hosts.contains(op) || isDecoded)
      return (void)startProductGroup(op);
    Group *&last = lastProductOf[op->getOperand(0)];
    if (last &&
        all.succeeds(op, findSiblingObstacle(*last, op), "its sibling")) {
      all.levelOf[op] = last->level;
      return all.addProduct(*last, op);
    }
    last = &startProductGroup(op);
  }

  StringRef findSiblingObstacle(const Group &group, Operation *op) const {
    Operation *first = group.products[0];
    Value rhs = op->getOperand(1);
    if (all.getLevel(rhs) >= group.level)
      return "its rhs is computed later";
    if (rhs.getType() != first->getOperand(1).getType() ||
        !getTensorType(rhs).hasStaticShape() ||
        op->getOperands().drop_front(2) != first->getOperands().drop_front(2) ||
        op->getResultTypes() != first->getResultTypes() ||
        op->getAttrDictionary() != first->getAttrDictionary())
      return "their sizes, types or layouts may differ";
    return group.products.size() < kMaxProducts
               ? ""
               : "the op has as many products as it can";
  }

  void visitReduction(ReduceOp op) {
    Group *group = groupOfLevel[all.getLevel(op.getInput())];
    if (group && all.succeeds(op, join(*group, op)))
      return;
    if (!rows.reducesRow(op))
      return (void)startProductGroup(op);
    // Reductions of like rows, one after the other, share a pass over them.
    Extents sizes = shapes.getSizes(op.getInput());
    if (Group *last = groupOfLevel.back();
        last && last != group && !last->row.empty() && last->hasRoom(op) &&
        cast<ReduceOp>(last->ops[0]).getDimension() == op.getDimension() &&
        shapes.getSizes(last->ops[0]->getOperand(0)) == sizes) {
      all.levelOf[op] = last->level;
      return addReduction(*last, op,
                          last->getIndexing(last->ops[0]->getOpOperand(0)));
    }
    group = &all.groups.emplace_back();
    Indexing indexing = addLoops(*group, sizes);
    group->space.keepWhole(group->row = indexing[op.getDimension()]);
    addReduction(*group, op, indexing);
    startLevel(op, group);
  }

  void addReduction(Group &group, ReduceOp op, Indexing input) {
    group.reductions[op] = input[op.getDimension()];
    input.erase(input.begin() + op.getDimension());
    all.add(group, op, input);
  }

  /// Adds `op` to the group that computes its input, or says why that cannot
  /// be.
  StringRef join(Group &group, ReduceOp op) {
    Views views;
    std::optional<Indexing> input =
        all.lookThroughViews(group, op.getInput(), views);
    if (!input)
      return "an op between them cannot be fused";
    if (!group.row.empty()) {
      if ((*input)[op.getDimension()] != group.row)
        return "it reduces another dimension";
    } else if (isa<GroupedMatmulOp>(*group.products[0])) {
      return "the product has groups";
    } else if (!isa<MatmulOpInterface>(*group.products[0]) ||
               !group.isWhole(*input)) {
      return "it reads a reduction";
    } else if (rows.isRepeated(op)) {
      return "its result is broadcast, as in a row op";
    }
    if (llvm::is_contained(op.getInput().getType().getShape(), 0) ||
        !group.hasRoom(op))
      return "it is empty, or the epilogue is full";
    all.levelOf[op] = group.level;
    all.addViews(group, views);
    addReduction(group, op, *input);
    return "";
  }

  //===--------------------------------------------------------------------===//
  // Pointwise ops
  //===--------------------------------------------------------------------===//

  /// Whether a row op would do `op` for less. It reads its inputs at memory
  /// speed, and the product's kernel then writes no more than one value, as
  /// narrow as any.
  bool suitsRowOp(const Group &group, PointwiseOp op) const {
    if (!rows.feedsOnlyRows(op))
      return false;
    // The scheduler may join one with shorter rows, if the loops are whole.
    if (llvm::any_of(op.getInputs(),
                     [&](Value input) {
                       return all.getLevel(input) == group.level &&
                              cutsRows(input.getDefiningOp());
                     }) ||
        (onlyWidens(op) && llvm::all_of(op->getUsers(), cutsRows)))
      return true;
    return group.products.size() == 1 &&
           llvm::any_of(op.getInputs(), [&](Value input) {
             return all.getLevel(input) == group.level &&
                    (isHalf(getTensorType(input).getElementType()) ||
                     !input.hasOneUse());
           });
  }

  /// Adds `op` to the group of its level, or says why that cannot be.
  StringRef join(Group &group, PointwiseOp op) {
    if (suitsRowOp(group, op))
      return "the row op that follows takes it, and so less is written";
    if (onlyWidens(op) && op->hasOneUse() &&
        isa<ScatterOp>(*op->user_begin()) &&
        op->use_begin()->getOperandNumber() == 0)
      return "the scatter that follows widens it, and so less is written";
    if (all.decoders.contains(op))
      return "the product that follows takes the 8-bit floats as they are";
    if (hasTables(op) && !group.products.empty())
      return "it looks up a table";
    if (rows.awaitsSlices(op))
      return "its reader needs slices of the same tensor, and takes it";
    Views views;
    Indexing indexing(op.getType().getRank());
    for (OpOperand &use : op.getInputsMutable()) {
      Value input = use.get();
      if (all.getLevel(input) != group.level)
        continue;
      if (isTable(use))
        return "it looks up the result";
      std::optional<Indexing> found = all.lookThroughViews(group, input, views);
      if (!found)
        return "an op between them cannot be fused";
      if (group.row.empty() && !group.isWhole(*found) && !onlyWidens(op))
        return "it reads a reduction";
      for (auto [loops, own] :
           llvm::zip(llvm::reverse(indexing), llvm::reverse(*found))) {
        if (!loops.empty() && !own.empty() &&
            !group.space.isSame({loops}, {own}))
          return "it reads the product at two different indices";
        loops = own.empty() ? loops : own;
      }
    }
    if (!fillIn(group, indexing, shapes.getSizes(op)))
      return "it broadcasts the product";
    if (!group.hasRoom(op))
      return "the epilogue is full";
    all.addViews(group, views);
    all.add(group, op, indexing);
    return "";
  }

  Grouping &all;
  ShapeAnalysis &shapes;
  RowAnalysis rows;
  SmallVector<Group *> groupOfLevel = {nullptr};
  DenseMap<Value, Group *> lastProductOf;
};
} // namespace

void bmm::growEpilogues(Grouping &all) {
  ForwardWalk walk(all);
  for (Operation &op : all.block)
    walk.visit(&op);
}
