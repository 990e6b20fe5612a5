//===- Fuse.cpp - Choosing what to fuse -----------------------------------===//
//
// Products and reductions are numbered in program order, and an op's *level* is
// the highest number that it depends on. An op may join the group of its level
// if all its operands of that level are members already: whatever else it needs
// has a lower level, and so cannot depend on the group. No cycle check is
// needed, and sorting by level puts the block back in order.
//
// A second walk, backwards, moves each remaining pointwise op into the one
// group that uses it: into its prologue, if that use is as a factor.
//
//===----------------------------------------------------------------------===//

#include "passes/Passes.h"
#include "passes/fuse/Group.h"
#include "passes/fuse/NarrowProducts.h"
#include "passes/fuse/RowAnalysis.h"
#include "passes/fuse/SharedValues.h"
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
  BlockFuser(Block &block, bool remarks)
      : block(block), remarks(remarks), rows(block) {}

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
  using Views = SmallVector<std::pair<Operation *, Indexing>>;

  void visit(Operation *op) {
    if (auto product = dyn_cast<MatmulOpInterface>(op))
      return visitProduct(product);
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return visitReduction(reduce);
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
    if (auto pointwise = dyn_cast<PointwiseOp>(op);
        pointwise && groupOfLevel[level])
      succeeds(op, join(*groupOfLevel[level], pointwise));
  }

  /// Whether there was no `obstacle`, which is otherwise reported.
  bool succeeds(Operation *op, StringRef obstacle,
                StringRef with = "its product") const {
    if (remarks && !obstacle.empty())
      emitRemark(op->getLoc()) << "not fused with " << with << ": " << obstacle;
    return obstacle.empty();
  }

  unsigned getLevel(Value value) const {
    return levelOf.lookup(value.getDefiningOp());
  }

  void startLevel(Operation *op, Group *group) {
    levelOf[op] = groupOfLevel.size();
    if (group)
      group->level = groupOfLevel.size();
    groupOfLevel.push_back(group);
  }

  void add(Group &group, Operation *op, const Indexing &indexing) {
    group.ops.push_back(op);
    group.indexings[op->getResult(0)] = indexing;
    group.inputs.erase(op->getResult(0));
    groupOf[op] = &group;
    group.scalarOps += isa<ReduceOp>(op) ? 3 : 0;
    if (auto pointwise = dyn_cast<PointwiseOp>(op)) {
      group.scalarOps += pointwise.getBody()->getOperations().size();
      for (Value input : pointwise.getInputs())
        if (!group.indexings.contains(input))
          group.inputs.insert(input);
    }
  }

  //===--------------------------------------------------------------------===//
  // Products and reductions
  //===--------------------------------------------------------------------===//

  void addProduct(Group &group, LoopNestOpInterface product) {
    group.products.push_back(product);
    add(group, product,
        compose(product.getLoopMaps().back(), group.productLoops));
  }

  Group &startProductGroup(LoopNestOpInterface product) {
    Group &group = groups.emplace_back();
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
    group.space.keepWhole(group.productLoops.back());
    addProduct(group, product);
    startLevel(product, &group);
    return group;
  }

  void visitProduct(MatmulOpInterface op) {
    Group *&last = lastProductOf[op.getLhs()];
    if (last && succeeds(op, findSiblingObstacle(*last, op), "its sibling")) {
      levelOf[op] = last->level;
      return addProduct(*last, op);
    }
    last = &startProductGroup(op);
  }

  StringRef findSiblingObstacle(const Group &group,
                                MatmulOpInterface op) const {
    Operation *first = group.products[0];
    if (getLevel(op.getRhs()) >= group.level)
      return "its rhs is computed later";
    if (op.getRhs().getType() != first->getOperand(1).getType() ||
        !op.getRhs().getType().hasStaticShape() ||
        op->getResultTypes() != first->getResultTypes() ||
        op->getAttrDictionary() != first->getAttrDictionary())
      return "their sizes, types or layouts may differ";
    return group.products.size() < kMaxProducts
               ? ""
               : "the op has as many products as it can";
  }

  void visitReduction(ReduceOp op) {
    Group *group = groupOfLevel[getLevel(op.getInput())];
    if (group && succeeds(op, join(*group, op)))
      return;
    if (!rows.reducesRow(op))
      return (void)startProductGroup(op);
    // Reductions of like rows, one after the other, share a pass over them.
    RankedTensorType type = op.getInput().getType();
    if (Group *last = groupOfLevel.back();
        last && last != group && !last->row.empty() && last->hasRoom(op) &&
        type.hasStaticShape() &&
        getTensorType(last->ops[0]->getOperand(0)).getShape() ==
            type.getShape()) {
      levelOf[op] = last->level;
      return addReduction(*last, op,
                          last->getIndexing(last->ops[0]->getOpOperand(0)));
    }
    group = &groups.emplace_back();
    Indexing indexing = addLoops(*group, type);
    group->space.keepWhole(group->row = indexing.back());
    addReduction(*group, op, indexing);
    startLevel(op, group);
  }

  static Indexing addLoops(Group &group, RankedTensorType type) {
    Indexing indexing;
    for (int64_t size : type.getShape())
      indexing.push_back(group.space.addLoop(size));
    return indexing;
  }

  void addReduction(Group &group, ReduceOp op, Indexing input) {
    group.reductions[op] = input[op.getDimension()];
    input.erase(input.begin() + op.getDimension());
    add(group, op, input);
  }

  /// Adds `op` to the group that computes its input, or says why that cannot
  /// be.
  StringRef join(Group &group, ReduceOp op) {
    Views views;
    std::optional<Indexing> input =
        lookThroughViews(group, op.getInput(), views);
    if (!input)
      return "an op between them cannot be fused";
    if (!group.row.empty()) {
      if ((*input)[op.getDimension()] != group.row)
        return "it reduces another dimension";
    } else if (!isa<MatmulOpInterface>(*group.products[0]) ||
               !group.isWhole(*input)) {
      return "it reads a reduction";
    } else if (rows.isRepeated(op)) {
      return "its result is broadcast, as in a row op";
    }
    if (llvm::is_contained(op.getInput().getType().getShape(), 0) ||
        !group.hasRoom(op))
      return "it is empty, or the epilogue is full";
    levelOf[op] = group.level;
    addViews(group, views);
    addReduction(group, op, *input);
    return "";
  }

  //===--------------------------------------------------------------------===//
  // Epilogues
  //===--------------------------------------------------------------------===//

  /// Lets the dimension of `shape` that `indexing` has no loop for follow the
  /// group's row. False if it cannot, or if a loop then stands twice.
  static bool fillIn(const Group &group, Indexing &indexing,
                     ArrayRef<int64_t> shape) {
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

  /// The indexing of `value`, if it is a member or a view of one. The views on
  /// the way are appended to `views`.
  static std::optional<Indexing> lookThroughViews(Group &group, Value value,
                                                  Views &views) {
    SmallVector<Operation *> chain;
    while (!group.indexings.contains(value)) {
      Operation *view = value.getDefiningOp();
      if (!isView(view))
        return std::nullopt;
      chain.push_back(view);
      value = view->getOperand(0);
    }
    std::optional<Indexing> indexing = group.indexings[value];
    for (Operation *view : llvm::reverse(chain)) {
      ArrayRef<int64_t> shape = getTensorType(view->getResult(0)).getShape();
      if (auto transpose = dyn_cast<TransposeOp>(view)) {
        indexing = applyPermutation(*indexing, transpose.getPermutation());
      } else if (auto broadcast = dyn_cast<BroadcastOp>(view)) {
        Indexing spread(shape.size());
        for (auto [dim, loops] :
             llvm::zip(broadcast.getDimensions(), *indexing))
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

  void addViews(Group &group, const Views &views) {
    for (const auto &[view, indexing] : views)
      if (!groupOf.contains(view))
        add(group, view, indexing);
  }

  /// Whether a row op would do `op` for less. It reads its inputs at memory
  /// speed, and the product's kernel then writes no more than one value, as
  /// narrow as any.
  bool suitsRowOp(const Group &group, PointwiseOp op) const {
    if (group.products.size() != 1 || !rows.feedsOnlyRows(op))
      return false;
    return llvm::any_of(op.getInputs(), [&](Value input) {
      return getLevel(input) == group.level &&
             (isHalf(getTensorType(input).getElementType()) ||
              !input.hasOneUse());
    });
  }

  /// Adds `op` to the group of its level, or says why that cannot be.
  StringRef join(Group &group, PointwiseOp op) {
    if (suitsRowOp(group, op))
      return "the row op that follows takes it, and so less is written";
    Views views;
    Indexing indexing(op.getType().getRank());
    for (Value input : op.getInputs()) {
      if (getLevel(input) != group.level)
        continue;
      std::optional<Indexing> found = lookThroughViews(group, input, views);
      if (!found)
        return "an op between them cannot be fused";
      if (group.row.empty() && !group.isWhole(*found))
        return "it reads a reduction";
      for (auto [loops, own] :
           llvm::zip(llvm::reverse(indexing), llvm::reverse(*found))) {
        if (!loops.empty() && !own.empty() &&
            !group.space.isSame({loops}, {own}))
          return "it reads the product at two different indices";
        loops = own.empty() ? loops : own;
      }
    }
    if (!fillIn(group, indexing, op.getType().getShape()))
      return "it broadcasts the product";
    if (!group.hasRoom(op))
      return "the epilogue is full";
    addViews(group, views);
    add(group, op, indexing);
    return "";
  }

  /// A kernel can write a transposed result directly; returning it from a view
  /// would take a copy.
  void absorbReturnedTranspose(Value result) {
    Group *group = groupOfLevel[getLevel(result)];
    Value source = result;
    while (auto reshape = source.getDefiningOp<ReshapeOp>())
      source = reshape.getInput();
    Views views;
    if (group && source.getDefiningOp<TransposeOp>() &&
        group->hasRoom(source.getDefiningOp()) &&
        lookThroughViews(*group, source, views))
      addViews(*group, views);
  }

  //===--------------------------------------------------------------------===//
  // Producers
  //===--------------------------------------------------------------------===//

  /// Where a group wants a value.
  struct Demand {
    Group *group;
    /// The factor that it leads to; none in the epilogue.
    std::optional<unsigned> factor;
    Indexing indexing;
  };

  /// What all uses of `op` ask for, if they agree. The views between are
  /// appended to `views`.
  std::optional<Demand> getCommonDemand(Operation *op, Views &views) {
    std::optional<Demand> common;
    for (OpOperand &use : op->getUses()) {
      std::optional<Demand> demand = getDemand(use, views);
      if (!demand || (common && (common->group != demand->group ||
                                 common->factor != demand->factor ||
                                 !common->group->space.isSame(
                                     common->indexing, demand->indexing))))
        return std::nullopt;
      common = demand;
    }
    return common;
  }

  std::optional<Demand> getDemand(OpOperand &use, Views &views) {
    Operation *user = use.getOwner();
    if (isa<TransposeOp, ReshapeOp>(user)) {
      std::optional<Demand> demand = getCommonDemand(user, views);
      if (!demand)
        return std::nullopt;
      views.emplace_back(user, demand->indexing);
      auto transpose = dyn_cast<TransposeOp>(user);
      std::optional<Indexing> indexing =
          transpose
              ? applyPermutation(
                    demand->indexing,
                    invertPermutationVector(transpose.getPermutation()))
              : demand->group->space.reshape(
                    demand->indexing, getTensorType(use.get()).getShape());
      if (!indexing)
        return std::nullopt;
      return Demand{demand->group, demand->factor, *indexing};
    }
    Group *group =
        isa<LoopNestOpInterface>(user) ? groupOf.lookup(user) : nullptr;
    if (!group)
      return std::nullopt;
    Demand demand{group, std::nullopt, group->getIndexing(use)};
    if (llvm::is_contained(group->products, user))
      demand.factor = use.getOperandNumber();
    else if (group->prologue.contains(user))
      demand.factor = group->prologue[user];
    return demand;
  }

  static StringRef findPrologueObstacle(const Group &group, PointwiseOp op) {
    if (group.products.size() > 1)
      return "the product has siblings";
    if (llvm::none_of(op.getInputs(), [&](Value input) {
          return getTensorType(input).getShape() == op.getType().getShape();
        }))
      return "none of its inputs has its shape";
    return "";
  }

  /// Moves an op that joined no product into the one group that uses it, or
  /// makes it the root of a new group. Its users have been placed.
  void placeRemaining(PointwiseOp op) {
    Views views;
    std::optional<Demand> demand = getCommonDemand(op, views);
    if (!demand || !demand->group->hasRoom(op) ||
        (demand->factor &&
         !succeeds(op, findPrologueObstacle(*demand->group, op)))) {
      Group &group = groups.emplace_back();
      return add(group, op, addLoops(group, op.getType()));
    }
    views.emplace_back(op, demand->indexing);
    addViews(*demand->group, views);
    if (demand->factor)
      for (Operation *member : llvm::make_first_range(views))
        demand->group->prologue[member] = *demand->factor;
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
  RowAnalysis rows;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
  DenseMap<Operation *, unsigned> levelOf;
  SmallVector<Group *> groupOfLevel = {nullptr};
  DenseMap<Value, Group *> lastProductOf;
};

struct FusePass : bmm::impl::FusePassBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    widenNarrowProducts(getOperation());
    llvm::SetVector<Block *> blocks;
    getOperation().walk([&](Operation *op) {
      if (isa<MatmulOpInterface, ReduceOp, PointwiseOp>(op) &&
          op->getParentOfType<func::FuncOp>())
        blocks.insert(op->getBlock());
    });
    for (Block *block : blocks)
      BlockFuser(*block, remarks).run();
    foldSumsIntoFactors(getOperation());
    roundSharedValues(getOperation());
  }
};

} // namespace
