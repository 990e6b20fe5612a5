//===- BlockFuser.cpp - Choosing what to fuse -----------------------------===//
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

#include "passes/fuse/BlockFuser.h"

#include "passes/analysis/Traits.h"
#include "passes/fuse/Gathers.h"
#include "passes/fuse/Group.h"
#include "passes/fuse/Recompute.h"
#include "passes/fuse/RowAnalysis.h"
#include "passes/fuse/Unpacking.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <deque>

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
class BlockFuser {
public:
  BlockFuser(Block &block, ShapeAnalysis &shapes, SideProducts beside,
             bool remarks)
      : block(block), shapes(shapes), beside(std::move(beside)),
        gathers(numberGatheredRows(block, shapes)),
        decoders(findFp8Decoders(block)), remarks(remarks),
        rows(block, shapes) {}

  void run() {
    for (Operation &op : block)
      visit(&op);
    for (Operation &op : llvm::reverse(block))
      if (auto scatter = dyn_cast<ScatterOp>(op))
        startScatterGroup(scatter);
      else if (isa<PointwiseOp>(op) && !groupOf.contains(&op))
        placeRemaining(cast<PointwiseOp>(op));
      else if (beside.sides.contains(&op))
        placeSideProduct(cast<LoopNestOpInterface>(op));
    absorbWrittenViews();
    delaySideWork();
    reorder();
    for (Group &group : groups)
      group.emit(shapes);
    // A view that a group has looked through would still count as a reader.
    eraseUnusedViews(block);
  }

private:
  using Views = SmallVector<std::pair<Operation *, Indexing>>;

  void visit(Operation *op) {
    if (isProduct(op) && !beside.sides.contains(op))
      return visitProduct(cast<LoopNestOpInterface>(op));
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return visitReduction(reduce);
    if (isa<ScatterOp, InsertOp>(op))
      updateOf.try_emplace(skipViews(op->getOperand(1)), op);
    // Nothing that is computed before such an op may be delayed past it. A
    // reader that passed an update would cost a copy of all that it updates.
    if (!isPure(op) || isa<ScatterOp, InsertOp>(op) ||
        op->hasTrait<OpTrait::IsTerminator>() ||
        (op->getNumRegions() && !isa<PointwiseOp>(op)))
      return startLevel(op, nullptr);

    latestLevelOf[op] = groupOfLevel.size() - 1;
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
    }
    if (isa<PointwiseOp, ScatterOp>(op) || beside.sides.contains(op))
      for (Value input : op->getOperands())
        if (!group.indexings.contains(input))
          group.inputs.insert(input);
  }

  //===--------------------------------------------------------------------===//
  // Products and reductions
  //===--------------------------------------------------------------------===//

  void addProduct(Group &group, LoopNestOpInterface product) {
    group.products.push_back(product);
    add(group, product,
        compose(product.getLoopMaps().back(), group.productLoops));
  }

  Group &makeProductGroup(LoopNestOpInterface product) {
    Group &group = groups.emplace_back();
    group.productLoops = addLoops(group, shapes.getLoopSizes(product));
    for (const LoopList &loops : llvm::reverse(group.productLoops))
      if (&loops == &group.productLoops.back() ||
          isa<GroupedMatmulOp>(*product))
        group.space.keepWhole(loops);
    addProduct(group, product);
    return group;
  }

  Group &startProductGroup(LoopNestOpInterface product) {
    Group &group = makeProductGroup(product);
    startLevel(product, &group);
    return group;
  }

  void visitProduct(LoopNestOpInterface op) {
    bool isDecoded = false;
    for (OpOperand &factor : op->getOpOperands().take_front(2)) {
      Coding coding = findCoding(factor, shapes);
      isDecoded |= coding != Coding::None;
      if (coding == Coding::Packed)
        packed.insert(&factor);
    }
    // Siblings would leave it no prologue.
    if (beside.hosts.contains(op) || isDecoded)
      return (void)startProductGroup(op);
    Group *&last = lastProductOf[op->getOperand(0)];
    if (last && succeeds(op, findSiblingObstacle(*last, op), "its sibling")) {
      levelOf[op] = last->level;
      return addProduct(*last, op);
    }
    last = &startProductGroup(op);
  }

  StringRef findSiblingObstacle(const Group &group, Operation *op) const {
    Operation *first = group.products[0];
    Value rhs = op->getOperand(1);
    if (getLevel(rhs) >= group.level)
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
    Group *group = groupOfLevel[getLevel(op.getInput())];
    if (group && succeeds(op, join(*group, op)))
      return;
    if (!rows.reducesRow(op))
      return (void)startProductGroup(op);
    // Reductions of like rows, one after the other, share a pass over them.
    Extents sizes = shapes.getSizes(op.getInput());
    if (Group *last = groupOfLevel.back();
        last && last != group && !last->row.empty() && last->hasRoom(op) &&
        cast<ReduceOp>(last->ops[0]).getDimension() == op.getDimension() &&
        shapes.getSizes(last->ops[0]->getOperand(0)) == sizes) {
      levelOf[op] = last->level;
      return addReduction(*last, op,
                          last->getIndexing(last->ops[0]->getOpOperand(0)));
    }
    group = &groups.emplace_back();
    Indexing indexing = addLoops(*group, sizes);
    group->space.keepWhole(group->row = indexing[op.getDimension()]);
    addReduction(*group, op, indexing);
    startLevel(op, group);
  }

  static Indexing addLoops(Group &group, ArrayRef<AffineExpr> sizes) {
    Indexing indexing;
    for (AffineExpr size : sizes)
      indexing.push_back(group.space.addLoop(size));
    return indexing;
  }

  void startScatterGroup(ScatterOp op) {
    Group &group = groups.emplace_back();
    Indexing indexing = addLoops(group, shapes.getLoopSizes(op));
    group.space.keepWhole(group.ordered = indexing.pop_back_val());
    indexing.insert(indexing.begin(), op.getIndices().size(), LoopList());
    add(group, op, indexing);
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

  /// The indexing of `value`, if it is a member or a view of one. The views on
  /// the way are appended to `views`.
  std::optional<Indexing> lookThroughViews(Group &group, Value value,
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
    if (!rows.feedsOnlyRows(op))
      return false;
    // The scheduler may join one with shorter rows, if the loops are whole.
    if (llvm::any_of(op.getInputs(),
                     [&](Value input) {
                       return getLevel(input) == group.level &&
                              cutsRows(input.getDefiningOp());
                     }) ||
        (onlyWidens(op) && llvm::all_of(op->getUsers(), cutsRows)))
      return true;
    return group.products.size() == 1 &&
           llvm::any_of(op.getInputs(), [&](Value input) {
             return getLevel(input) == group.level &&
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
    if (decoders.contains(op))
      return "the product that follows takes the 8-bit floats as they are";
    if (hasTables(op) && !group.products.empty())
      return "it looks up a table";
    if (rows.awaitsSlices(op))
      return "its reader needs slices of the same tensor, and takes it";
    Views views;
    Indexing indexing(op.getType().getRank());
    for (OpOperand &use : op.getInputsMutable()) {
      Value input = use.get();
      if (getLevel(input) != group.level)
        continue;
      if (isTable(use))
        return "it looks up the result";
      std::optional<Indexing> found = lookThroughViews(group, input, views);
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
    addViews(group, views);
    add(group, op, indexing);
    return "";
  }

  /// Has the group that computes `value` write it with all its views applied.
  void absorbViews(Value value) {
    SmallVector<Operation *> chain;
    Group *group =
        groupOf.lookup(skipRearrangements(value, chain).getDefiningOp());
    // Reshapes at the end cost nothing.
    auto *last = llvm::find_if(chain, llvm::IsaPred<TransposeOp>);
    Views views;
    if (group && last != chain.end() && !isa<ScatterOp>(group->ops[0]) &&
        group->hasRoom(*last) &&
        lookThroughViews(*group, (*last)->getResult(0), views))
      addViews(*group, views);
  }

  /// Has a product write its result in rows, if they are all that `table` is
  /// read by.
  void absorbTurn(OpOperand &table) {
    SmallVector<Operation *> views;
    Group *group =
        groupOf.lookup(skipRearrangements(table.get(), views).getDefiningOp());
    if (!group || group->products.empty() ||
        getNominal(shapes.getLayout(table.get()).strides.back()) <= 1)
      return;
    for (Operation *view : llvm::reverse(views))
      if (!view->getOperand(0).hasOneUse())
        return;
      else if (auto turn = dyn_cast<TransposeOp>(view);
               turn &&
               turn.getPermutation().back() + 1 != turn.getType().getRank())
        return absorbViews(turn);
  }

  /// A kernel can write a transposed result directly. From a view, it would
  /// take a copy to return it, to insert it or, for some readers, to reshape
  /// it.
  void absorbWrittenViews() {
    for (Operation &op : block)
      for (OpOperand &use : op.getOpOperands()) {
        if (isa<func::ReturnOp, ConcatOp>(op) ||
            (isa<InsertOp>(op) && use.getOperandNumber() == 0)) {
          absorbViews(use.get());
          continue;
        }
        if (isa<PointwiseOp>(op) && isTable(use))
          absorbTurn(use);
        Group *reader = isView(&op) ? nullptr : groupOf.lookup(&op);
        if (!reader || reader->indexings.contains(use.get()))
          continue;
        SmallVector<Operation *> views;
        skipRearrangements(reader->lookBehindCopies(use, shapes).first, views);
        for (Operation *view : views)
          if (!shapes.isFree(view) && !groupOf.contains(view))
            absorbViews(view->getOperand(0));
      }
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

  /// What all uses of `op` up to `level` ask for, if they agree. The views
  /// between are appended to `views`.
  std::optional<Demand> getCommonDemand(Operation *op, Views &views,
                                        unsigned level = UINT_MAX) {
    std::optional<Demand> common;
    for (OpOperand &use : op->getUses()) {
      if (!isView(use.getOwner()) &&
          levelOf.lookup(getAnchor(use.getOwner())) > level)
        continue;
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

  /// The first row op that reads all of `op` can write it for later readers, as
  /// a norm does the sum with a residual.
  unsigned getLevelOfFirstRows(PointwiseOp op) const {
    unsigned level = UINT_MAX;
    for (Operation *user : op->getUsers())
      if (Group *group = groupOf.lookup(user);
          group && !group->row.empty() &&
          shapes.getSizes(group->ops[0]->getOperand(0)) == shapes.getSizes(op))
        level = std::min(level, group->level);
    return level;
  }

  std::optional<Demand> getDemand(OpOperand &use, Views &views) {
    Operation *user = use.getOwner();
    if (isa<TransposeOp, ReshapeOp>(user)) {
      std::optional<Demand> demand = getCommonDemand(user, views);
      if (!demand)
        return std::nullopt;
      views.emplace_back(user, demand->indexing);
      std::optional<Indexing> indexing =
          invertView(user, demand->indexing, demand->group->space, shapes);
      if (!indexing)
        return std::nullopt;
      return Demand{demand->group, demand->factor, *indexing};
    }
    Group *group =
        isa<LoopNestOpInterface>(user) ? groupOf.lookup(user) : nullptr;
    if (!group || isTable(use) || beside.sides.contains(user) ||
        packed.contains(&use) || gathers.contains(user) ||
        (decoders.contains(user) && isFp8(getElementTypeOrSelf(use.get()))) ||
        (isa<GroupedMatmulOp>(user) && use.getOperandNumber() > 1))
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

  static bool hasTables(PointwiseOp op) {
    return llvm::any_of(op.getInputsMutable(), isTable);
  }

  /// Whether `op` would read a tensor after an update of it, if it joined
  /// `group`.
  bool passesUpdate(PointwiseOp op, const Group &group) const {
    return llvm::any_of(op.getInputs(), [&](Value input) {
      Operation *update = updateOf.lookup(skipViews(input));
      return update && op->isBeforeInBlock(update) &&
             update->isBeforeInBlock(group.ops[0]);
    });
  }

  /// Whether `group` would compute `op` so often that a kernel of its own is
  /// faster.
  bool wouldRepeat(PointwiseOp op, const Demand &demand) const {
    constexpr double kMinOps = 6, kMinRepeats = 16, kMinWaste = 1 << 22;
    Operation *root = demand.group->ops[0];
    bool spansInput =
        isa<ReduceOp>(root) && (demand.factor || !demand.group->row.empty());
    auto times = double(getNominal(shapes.getVolume(
             spansInput ? root->getOperand(0) : root->getResult(0)))),
         ops = double(countOps(op.getBody()));
    // A thread computes one number just once.
    if (shapes.getVolume(op) == 1 && ops < kMinRepeats)
      return false;
    return !hasTables(op) && !isa<ScatterOp>(root) &&
           (spansInput || !demand.factor) && ops >= kMinOps &&
           ops * times >= kMinWaste &&
           times >= kMinRepeats * double(getNominal(shapes.getVolume(op)));
  }

  /// Moves an op that joined no product into the one group that uses it, or
  /// makes it the root of a new group. Its users have been placed.
  void placeRemaining(PointwiseOp op) {
    Views views;
    std::optional<Demand> demand =
        getCommonDemand(op, views, getLevelOfFirstRows(op));
    bool isGather = gathers.contains(op);
    if (!demand || !demand->group->hasRoom(op) ||
        (hasTables(op) && !demand->group->products.empty() && !isGather) ||
        passesUpdate(op, *demand->group) || wouldRepeat(op, *demand) ||
        (demand->factor && !isGather &&
         !succeeds(op, findPrologueObstacle(*demand->group, op)))) {
      Group &group = groups.emplace_back();
      return add(group, op, addLoops(group, shapes.getSizes(op)));
    }
    views.emplace_back(op, demand->indexing);
    addViews(*demand->group, views);
    if (demand->factor)
      for (Operation *member : llvm::make_first_range(views))
        demand->group->prologue[member] = *demand->factor;
  }

  /// Moves it into the epilogue that uses it, or makes it a group of its own.
  void placeSideProduct(LoopNestOpInterface op) {
    Views views;
    std::optional<Demand> demand = getCommonDemand(op, views);
    Group *group = demand && !demand->factor ? demand->group : nullptr;
    if (!group || group->products.size() != 1 ||
        !beside.hosts.contains(group->products[0]) ||
        !group->reductions.empty() || !group->isWhole(demand->indexing) ||
        !group->hasRoom(op))
      return (void)makeProductGroup(op);
    group->space.keepWhole(group->reductions[op] = group->space.addLoop(
                               shapes.getLoopSizes(op).back()));
    views.emplace_back(op, demand->indexing);
    addViews(*group, views);
  }

  Operation *getAnchor(Operation *op) const {
    Group *group = groupOf.lookup(op);
    return group ? group->ops.front() : op;
  }

  /// Keeps what is in no level's group from running earlier than it must, which
  /// would hold its result in memory for longer.
  void delaySideWork() {
    for (Operation &op : llvm::reverse(block)) {
      if (getAnchor(&op) != &op || !latestLevelOf.contains(&op))
        continue;
      unsigned level = latestLevelOf[&op];
      Group *group = groupOf.lookup(&op);
      for (Operation *member :
           group ? group->ops : SmallVector<Operation *>{&op})
        for (Operation *user : member->getUsers())
          if (Operation *anchor = getAnchor(block.findAncestorOpInBlock(*user));
              anchor != &op)
            level = std::min(level,
                             levelOf[anchor] - !latestLevelOf.contains(anchor));
      levelOf[&op] = std::max(levelOf[&op], level);
    }
  }

  /// Brings each group's members together. A product's group opens its level;
  /// any other stands where its root did.
  void reorder() {
    DenseMap<Operation *, unsigned> position;
    for (auto [index, op] : llvm::enumerate(block))
      position[&op] = index;
    auto getKey = [&](Operation *op) {
      Operation *anchor = getAnchor(op);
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
  ShapeAnalysis &shapes;
  SideProducts beside;
  DenseSet<Operation *> gathers, decoders;
  /// The factors that are decoded by digits, which is done once all is fused.
  DenseSet<OpOperand *> packed;
  bool remarks;
  RowAnalysis rows;
  std::deque<Group> groups;
  DenseMap<Operation *, Group *> groupOf;
  DenseMap<Operation *, unsigned> levelOf;
  /// The level that was open where an op stands, if it can open none.
  DenseMap<Operation *, unsigned> latestLevelOf;
  SmallVector<Group *> groupOfLevel = {nullptr};
  DenseMap<Value, Group *> lastProductOf;
  /// The first op that updates each tensor, or a view of it.
  DenseMap<Value, Operation *> updateOf;
};
} // namespace

void bmm::fuseBlock(Block &block, ShapeAnalysis &shapes, SideProducts beside,
                    bool remarks) {
  BlockFuser(block, shapes, std::move(beside), remarks).run();
}
