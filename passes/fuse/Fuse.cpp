//===- Fuse.cpp - Choosing what to fuse -----------------------------------===//
//
// Products and reductions are numbered in program order, and an op's *level* is
// the highest number that it depends on. An op may join the product of its
// level if all its operands of that level are members already: whatever else it
// needs has a lower level, and so cannot depend on the group. No cycle check is
// needed, and sorting by level puts the block back in order.
//
//===----------------------------------------------------------------------===//

#include "passes/Passes.h"
#include "passes/fuse/Group.h"
#include "passes/fuse/Terms.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <deque>

namespace mlir::bmm {
#define GEN_PASS_DEF_FUSEPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;

namespace {

class BlockFuser {
public:
  BlockFuser(Block &block, bool remarks) : block(block), remarks(remarks) {}

  void run() {
    for (Operation &op : block)
      visit(&op);
    for (Operation &op : llvm::reverse(block))
      if (auto pointwise = dyn_cast<PointwiseOp>(op); pointwise)
        if (!groupOf.contains(pointwise))
          placeRemaining(pointwise);
    reorder();
    for (Group &group : groups)
      group.emit();
  }

private:
  void visit(Operation *op) {
    if (isa<MatmulOpInterface, ReduceOp>(op))
      return startLevel(op, &startProductGroup(cast<LoopNestOpInterface>(op)));
    if (isa<func::ReturnOp>(op))
      for (Value result : op->getOperands())
        absorbReturnedTranspose(result);
    // Nothing that is computed before such an op may be delayed past it.
    if (!isPure(op) || op->hasTrait<OpTrait::IsTerminator>() ||
        (op->getNumRegions() && !isa<PointwiseOp>(op)))
      return startLevel(op, nullptr);

    unsigned level = 0;
    for (Value operand : op->getOperands())
      level = std::max(level, getLevel(operand));
    levelOf[op] = level;
    auto pointwise = dyn_cast<PointwiseOp>(op);
    if (!pointwise || !productOfLevel[level])
      return;
    StringRef obstacle = join(*productOfLevel[level], pointwise, level);
    if (remarks && !obstacle.empty())
      emitRemark(op->getLoc()) << "not fused with its product: " << obstacle;
  }

  unsigned getLevel(Value value) const {
    return levelOf.lookup(value.getDefiningOp());
  }

  void startLevel(Operation *op, Group *group) {
    levelOf[op] = productOfLevel.size();
    productOfLevel.push_back(group);
  }

  void add(Group &group, Operation *op, const Indexing &indexing) {
    group.ops.push_back(op);
    group.indexings[op->getResult(0)] = indexing;
    group.inputs.erase(op->getResult(0));
    groupOf[op] = &group;
    if (auto pointwise = dyn_cast<PointwiseOp>(op)) {
      group.scalarOps += pointwise.getBody()->getOperations().size();
      for (Value input : pointwise.getInputs())
        if (!group.indexings.contains(input))
          group.inputs.insert(input);
    }
  }

  static bool hasRoom(const Group &group, PointwiseOp op) {
    size_t newInputs = llvm::count_if(op.getInputs(), [&](Value input) {
      return !group.indexings.contains(input) && !group.inputs.contains(input);
    });
    return group.scalarOps + op.getBody()->getOperations().size() <=
               Group::kMaxScalarOps &&
           group.inputs.size() + newInputs <= Group::kMaxInputs;
  }

  Group &startProductGroup(LoopNestOpInterface product) {
    Group &group = groups.emplace_back();
    group.product = product;
    SmallVector<SmallVector<OperandDim>> followers = getLoopFollowers(product);
    ArrayRef<int64_t> shape = getTensorType(product->getResult(0)).getShape();
    for (auto [loop, dims] : llvm::enumerate(followers)) {
      // A size that any of the types leaves open counts as unknown.
      SmallVector<int64_t> sizes(shape.drop_front(loop).take_front());
      for (auto [operand, dim] : dims)
        sizes.push_back(
            getTensorType(product->getOperand(operand)).getDimSize(dim));
      group.productLoops.push_back(group.space.addLoop(
          llvm::all_equal(sizes) ? sizes[0] : ShapedType::kDynamic));
    }
    add(group, product,
        compose(product.getLoopMaps().back(), group.productLoops));
    return group;
  }

  /// The indexing of `value`, if it is a member or a view of one. The views on
  /// the way are appended to `views`.
  using Views = SmallVector<std::pair<Operation *, Indexing>>;
  std::optional<Indexing> lookThroughViews(Group &group, Value value,
                                           Views &views) {
    SmallVector<Operation *> chain;
    while (!group.indexings.contains(value)) {
      Operation *view = value.getDefiningOp();
      if (!isa_and_nonnull<TransposeOp, ReshapeOp>(view))
        return std::nullopt;
      chain.push_back(view);
      value = view->getOperand(0);
    }
    std::optional<Indexing> indexing = group.indexings[value];
    for (Operation *view : llvm::reverse(chain)) {
      if (auto transpose = dyn_cast<TransposeOp>(view))
        indexing = applyPermutation(*indexing, transpose.getPermutation());
      else
        indexing = group.space.reshape(
            *indexing, getTensorType(view->getResult(0)).getShape());
      if (!indexing)
        return std::nullopt;
      views.emplace_back(view, *indexing);
    }
    return indexing;
  }

  void addViews(Group &group, const Views &views) {
    for (const auto &[view, indexing] : views)
      if (!groupOf.contains(view))
        add(group, view, indexing);
  }

  /// Adds `op` to the product's group, or says why that cannot be.
  StringRef join(Group &group, PointwiseOp op, unsigned level) {
    Views views;
    std::optional<Indexing> indexing;
    ArrayRef<int64_t> shape = op.getType().getShape();
    for (Value input : op.getInputs()) {
      if (getLevel(input) != level)
        continue;
      std::optional<Indexing> found = lookThroughViews(group, input, views);
      if (!found)
        return "an op between them cannot be fused";
      ArrayRef<int64_t> inputShape = getTensorType(input).getShape();
      if (shape.take_back(inputShape.size()) != inputShape ||
          llvm::any_of(shape.drop_back(inputShape.size()),
                       [](int64_t size) { return size != 1; }))
        return "it broadcasts the product";
      found->insert(found->begin(), shape.size() - found->size(), LoopList());
      if (indexing && !group.space.isSame(*indexing, *found))
        return "it reads the product at two different indices";
      indexing = found;
    }
    if (!hasRoom(group, op))
      return "the epilogue is full";
    addViews(group, views);
    add(group, op, *indexing);
    return "";
  }

  /// A kernel can write a transposed result directly; returning it from a view
  /// would take a copy.
  void absorbReturnedTranspose(Value result) {
    Group *group = productOfLevel[getLevel(result)];
    Value source = result;
    while (auto reshape = source.getDefiningOp<ReshapeOp>())
      source = reshape.getInput();
    Views views;
    if (group && source.getDefiningOp<TransposeOp>() &&
        lookThroughViews(*group, source, views))
      addViews(*group, views);
  }

  /// Moves an op that joined no product into the one group that uses it, or
  /// makes it the root of a new group. Its users have been placed.
  void placeRemaining(PointwiseOp op) {
    Group *group = nullptr;
    std::optional<Indexing> indexing;
    bool shared = false;
    for (OpOperand &use : op->getUses()) {
      auto user = dyn_cast<PointwiseOp>(use.getOwner());
      Group *userGroup = user ? groupOf.lookup(user) : nullptr;
      shared = !userGroup || (group && group != userGroup);
      if (shared)
        break;
      Indexing wanted = Group::getOperandIndexing(user, use.getOperandNumber(),
                                                  userGroup->indexings[user]);
      shared = indexing && !userGroup->space.isSame(*indexing, wanted);
      if (shared)
        break;
      group = userGroup;
      indexing = wanted;
    }
    if (shared || !group || !hasRoom(*group, op)) {
      group = &groups.emplace_back();
      indexing.emplace();
      for (int64_t size : op.getType().getShape())
        indexing->push_back(group->space.addLoop(size));
    }
    add(*group, op, *indexing);
  }

  /// Brings each group's members together. A product's group opens its level;
  /// any other stands where its root did.
  void reorder() {
    DenseMap<Operation *, unsigned> position;
    for (auto [index, op] : llvm::enumerate(block))
      position[&op] = index;
    auto getKey = [&](Operation *op) {
      Group *group = groupOf.lookup(op);
      Operation *anchor = group ? group->ops.front() : op;
      return std::tuple(levelOf[anchor], position[anchor], position[op]);
    };
    auto ops = llvm::map_to_vector(
        block, [&](Operation &op) { return std::pair(getKey(&op), &op); });
    llvm::sort(ops);
    for (Group &group : groups)
      group.ops.clear();
    for (Operation *op : llvm::make_second_range(ops)) {
      op->moveBefore(&block, block.end());
      if (Group *group = groupOf.lookup(op))
        group->ops.push_back(op);
    }
  }

  Block &block;
  bool remarks;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
  DenseMap<Operation *, unsigned> levelOf;
  SmallVector<Group *> productOfLevel = {nullptr};
};

struct FusePass : bmm::impl::FusePassBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    llvm::SetVector<Block *> blocks;
    getOperation().walk([&](Operation *op) {
      if (isa<MatmulOpInterface, ReduceOp, PointwiseOp>(op) &&
          op->getParentOfType<func::FuncOp>())
        blocks.insert(op->getBlock());
    });
    for (Block *block : blocks)
      BlockFuser(*block, remarks).run();
    foldSumsIntoFactors(getOperation());
  }
};

} // namespace
