//===- Producers.cpp - What moves into the group that uses it -------------===//

#include "passes/analysis/Traits.h"
#include "passes/fuse/Grouping.h"
#include "passes/fuse/Recompute.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class BackwardWalk {
public:
  explicit BackwardWalk(Grouping &all) : all(all), shapes(all.shapes) {}

  /// Its users have been placed.
  void visit(Operation *op) {
    if (auto scatter = dyn_cast<ScatterOp>(op))
      startScatterGroup(scatter);
    else if (isa<PointwiseOp>(op) && !all.groupOf.contains(op))
      placeRemaining(cast<PointwiseOp>(op));
    else if (all.beside.sides.contains(op))
      placeSideProduct(cast<LoopNestOpInterface>(op));
  }

private:
  /// Where a group wants a value.
  struct Demand {
    Group *group;
    /// The factor that it leads to; none in the epilogue.
    std::optional<unsigned> factor;
    Indexing indexing;
  };

  void startScatterGroup(ScatterOp op) {
    Group &group = all.groups.emplace_back();
    Indexing indexing = addLoops(group, shapes.getLoopSizes(op));
    group.space.keepWhole(group.ordered = indexing.pop_back_val());
    indexing.insert(indexing.begin(), op.getIndices().size(), LoopList());
    all.add(group, op, indexing);
  }

  /// What all uses of `op` up to `level` ask for, if they agree. The views
  /// between are appended to `views`.
  std::optional<Demand> getCommonDemand(Operation *op, Views &views,
                                        unsigned level = UINT_MAX) {
    std::optional<Demand> common;
    for (OpOperand &use : op->getUses()) {
      if (!isView(use.getOwner()) &&
          all.levelOf.lookup(all.getAnchor(use.getOwner())) > level)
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
      if (Group *group = all.groupOf.lookup(user);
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
        isa<LoopNestOpInterface>(user) ? all.groupOf.lookup(user) : nullptr;
    if (!group || isTable(use) || all.beside.sides.contains(user) ||
        all.packed.contains(&use) || all.gathers.contains(user) ||
        (all.decoders.contains(user) &&
         isFp8(getElementTypeOrSelf(use.get()))) ||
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

  /// Whether `op` would read a tensor after an update of it, if it joined
  /// `group`.
  bool passesUpdate(PointwiseOp op, const Group &group) const {
    return llvm::any_of(op.getInputs(), [&](Value input) {
      Operation *update = all.updateOf.lookup(skipViews(input));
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
  /// makes it the root of a new group.
  void placeRemaining(PointwiseOp op) {
    Views views;
    std::optional<Demand> demand =
        getCommonDemand(op, views, getLevelOfFirstRows(op));
    bool isGather = all.gathers.contains(op);
    if (!demand || !demand->group->hasRoom(op) ||
        (hasTables(op) && !demand->group->products.empty() && !isGather) ||
        passesUpdate(op, *demand->group) || wouldRepeat(op, *demand) ||
        (demand->factor && !isGather &&
         !all.succeeds(op, findPrologueObstacle(*demand->group, op)))) {
      Group &group = all.groups.emplace_back();
      return all.add(group, op, addLoops(group, shapes.getSizes(op)));
    }
    views.emplace_back(op, demand->indexing);
    all.addViews(*demand->group, views);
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
        !all.beside.hosts.contains(group->products[0]) ||
        !group->reductions.empty() || !group->isWhole(demand->indexing) ||
        !group->hasRoom(op))
      return (void)all.makeProductGroup(op);
    group->space.keepWhole(group->reductions[op] = group->space.addLoop(
                               shapes.getLoopSizes(op).back()));
    views.emplace_back(op, demand->indexing);
    all.addViews(*group, views);
  }

  Grouping &all;
  ShapeAnalysis &shapes;
};
} // namespace

void bmm::placeProducers(Grouping &all) {
  BackwardWalk walk(all);
  for (Operation &op : llvm::reverse(all.block))
    walk.visit(&op);
}
