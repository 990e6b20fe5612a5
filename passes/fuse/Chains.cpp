//===- Chains.cpp - Choosing the products that share a kernel -------------===//

#include "passes/fuse/Chains.h"

#include "passes/fuse/Braids.h"
#include "passes/fuse/ChainBuilder.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::bmm;

/// How far a walk from one product goes, which keeps the time linear.
constexpr size_t kMaxMembers = 128;

/// `first`, and the ops of its block that depend on it by way of those that
/// `passes`.
static llvm::SetVector<Operation *>
findDependents(Operation *first, function_ref<bool(Operation *)> passes) {
  llvm::SetVector<Operation *> ops;
  ops.insert(first);
  for (size_t next = 0; next < ops.size() && next < kMaxMembers; ++next)
    if (!next || passes(ops[next]))
      for (Operation *user : ops[next]->getUsers())
        if (!asksForSize(user))
          ops.insert(user);
  return ops;
}

/// If other ops read just the members' reductions, and what follows from those
/// pointwise, these values become results and such ops are no members.
static void findStatistics(ChainMembers &members, ShapeAnalysis &shapes) {
  Members kept;
  kept.insert(members.last);
  for (size_t next = 0; next < kept.size(); ++next)
    for (Value operand : kept[next]->getOperands())
      if (members.ops.contains(operand.getDefiningOp()))
        kept.insert(operand.getDefiningOp());

  llvm::MapVector<Operation *, Value> reductionOf;
  for (Operation *op : kept)
    if (isa<ReduceOp>(op))
      reductionOf[op] = op->getResult(0);
  auto isOfRow = [&](Value operand) {
    return reductionOf.contains(operand.getDefiningOp()) ||
           !members.ops.contains(operand.getDefiningOp());
  };
  for (size_t next = 0; next < reductionOf.size(); ++next) {
    auto [op, reduction] = reductionOf.begin()[next];
    for (Operation *user : op->getUsers())
      if (isa<PointwiseOp, ReshapeOp>(user) && canJoinChain(user) &&
          members.ops.contains(user) && user->getBlock() == op->getBlock() &&
          shapes.getVolume(user->getResult(0)) == shapes.getVolume(reduction) &&
          llvm::all_of(user->getOperands(), isOfRow))
        reductionOf.try_emplace(user, reduction);
  }
  kept.insert_range(llvm::make_first_range(reductionOf));

  SmallVector<std::pair<Value, Value>, 2> statistics;
  for (Operation *op : members.ops) {
    if (op == members.last || !kept.contains(op) ||
        llvm::all_of(op->getUsers(), [&](Operation *user) {
          return kept.contains(user) || asksForSize(user);
        }))
      continue;
    if (!reductionOf.contains(op))
      return;
    statistics.emplace_back(op->getResult(0), reductionOf[op]);
  }
  members.statistics = statistics;
  members.ops.remove_if([&](Operation *op) { return !kept.contains(op); });
}

namespace {
class Chainer {
public:
  Chainer(Block &block, ShapeAnalysis &shapes, bool onCpu, bool remarks)
      : block(block), shapes(shapes), onCpu(onCpu), remarks(remarks) {}

  /// A product can be in only one chain. Those with a reduction come first, and
  /// then those that spare the most memory.
  void run() {
    SmallVector<std::tuple<bool, int64_t, Operation *>> candidates;
    for (MatmulOpInterface op : block.getOps<MatmulOpInterface>())
      if (MatmulOpInterface second = findSecond(op))
        candidates.emplace_back(
            llvm::any_of(findDependents(op, canJoinChain),
                         [&](Operation *each) {
                           return isa<ReduceOp>(each) &&
                                  each->getBlock() == &block &&
                                  each->isBeforeInBlock(second);
                         }),
            getNominal(shapes.getVolume(op->getResult(0))), op);
    llvm::stable_sort(candidates, [](auto &a, auto &b) {
      return std::tie(std::get<0>(a), std::get<1>(a)) >
             std::tie(std::get<0>(b), std::get<1>(b));
    });
    for (auto [reduces, volume, op] : candidates)
      if (!erased.contains(op))
        consider(cast<MatmulOpInterface>(op));
  }

private:
  /// The next product that needs `first`, if chains have factors of its type.
  MatmulOpInterface findSecond(MatmulOpInterface first) const {
    MatmulOpInterface second;
    for (Operation *op : findDependents(first, canJoinChain))
      if (op != first && isa<MatmulOpInterface>(op) &&
          op->getBlock() == &block && (!second || op->isBeforeInBlock(second)))
        second = cast<MatmulOpInterface>(op);
    if (!second)
      return nullptr;
    Type type = second.getLhs().getType().getElementType();
    return isHalf(type) || (onCpu && type.isF32()) ? second : nullptr;
  }

  /// The last op of what can be the epilogue of `second`.
  Operation *findLast(Operation *second) const {
    Operation *last = second;
    for (Operation *op = second; op->hasOneUse();) {
      Operation *user = *op->user_begin();
      auto transpose = dyn_cast<TransposeOp>(user);
      // A kernel writes whole rows.
      if (user->getBlock() != &block || !canJoinChain(user) ||
          isa<ReduceOp, BroadcastOp>(user) ||
          (transpose && transpose.getPermutation().back() + 1 !=
                            transpose.getType().getRank()) ||
          shapes.getVolume(user->getResult(0)) !=
              shapes.getVolume(second->getResult(0)))
        break;
      op = user;
      last = isa<ReshapeOp>(op) ? last : op;
    }
    return last;
  }

  /// The product that takes the result of `last` as its lhs, if it is narrow.
  Operation *findTail(Operation *last) const {
    while (last->hasOneUse() && isa<ReshapeOp>(*last->user_begin()))
      last = *last->user_begin();
    auto tail = last->hasOneUse()
                    ? dyn_cast<MatmulOpInterface>(*last->user_begin())
                    : nullptr;
    if (!tail || tail->getBlock() != &block ||
        tail.getLhs() != last->getResult(0) ||
        !isHalf(tail.getLhs().getType().getElementType()))
      return nullptr;
    Extents sizes = shapes.getLoopSizes(tail);
    return llvm::all_of(ArrayRef(sizes).take_back(2), isNarrow)
               ? tail.getOperation()
               : nullptr;
  }

  StringRef findObstacle(const ChainMembers &members) const {
    auto isMember = [&](Value factor) {
      return members.ops.contains(factor.getDefiningOp());
    };
    MatmulOpInterface second = members.second;
    if (members.ops.size() > kMaxMembers ||
        isMember(second.getLhs()) == isMember(second.getRhs()) ||
        !llvm::all_of(members.ops, [&](Operation *op) {
          return op == members.first || op == second ||
                 llvm::is_contained(members.tails, op) ||
                 (canJoinChain(op) && op->getBlock() == &block &&
                  (!members.last->isBeforeInBlock(op) ||
                   !members.statistics.empty()));
        }))
      return "what lies between them is also used elsewhere";
    if (onCpu && llvm::none_of(members.ops, llvm::IsaPred<ReduceOp>))
      return "a CPU gains only where a reduction lies between them";

    Extents one = shapes.getLoopSizes(members.first),
            other = shapes.getLoopSizes(second);
    for (AffineExpr size :
         {one.back(), other.end()[isMember(second.getLhs()) ? -2 : -3]})
      if (!isNarrow(size))
        return "the first one's sums and the second one's rows need a static "
               "length from 2 to 256";
    if (other.back() == 1 ||
        llvm::any_of(llvm::concat<AffineExpr>(one, other),
                     [](AffineExpr size) { return size == 0; }))
      return "there is nothing to stream";
    if (getNominal(shapes.getVolume(members.first->getResult(0))) <
        getNominal(
            shapes.getVolume(second->getOperand(!isMember(second.getLhs())))))
      return "the first one's result is repeated";
    return "";
  }

  void consider(MatmulOpInterface first) {
    MatmulOpInterface second = findSecond(first);
    if (!second)
      return;
    // Where the chain may end, the furthest last.
    constexpr size_t kMaxTails = 4;
    SmallVector<ChainMembers, 2> choices = {{first, second, {}, second}};
    choices.push_back({first, second, {}, findLast(second)});
    while (!onCpu && choices.back().tails.size() < kMaxTails) {
      ChainMembers longer = choices.back();
      if (!longer.tails.emplace_back(findTail(longer.last)))
        break;
      longer.last = findLast(longer.tails.back());
      choices.push_back(longer);
    }

    StringRef obstacle;
    for (ChainMembers &members : llvm::reverse(choices)) {
      members.ops = findDependents(first, [&](Operation *op) {
        return op != members.last &&
               (op == second || llvm::is_contained(members.tails, op) ||
                canJoinChain(op));
      });
      findStatistics(members, shapes);
      if (!(obstacle = findObstacle(members)).empty())
        continue;
      std::variant<Traced, StringRef> built = buildChain(members, shapes);
      if (auto *chain = std::get_if<Traced>(&built))
        return erased.insert_range(replaceMembers(*chain, members.ops, shapes));
      obstacle = std::get<StringRef>(built);
    }
    if (remarks)
      emitRemark(second.getLoc())
          << "not chained to the product before it: " << obstacle;
  }

  Block &block;
  ShapeAnalysis &shapes;
  bool onCpu, remarks;
  /// The products that are in a chain.
  DenseSet<Operation *> erased;
};
} // namespace

void bmm::formChains(Block &block, ShapeAnalysis &shapes, bool onCpu,
                     bool remarks) {
  if (!onCpu)
    formBraids(block, shapes, remarks);
  Chainer(block, shapes, onCpu, remarks).run();
}

/// The nearest products from which `tensor` follows, element by element.
static SmallVector<MatmulOpInterface> findProducts(Value tensor,
                                                   ShapeAnalysis &shapes) {
  constexpr size_t kMaxSteps = 64;
  SmallVector<MatmulOpInterface> products;
  llvm::SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t next = 0; next < std::min(reached.size(), kMaxSteps); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op || !isa<TensorType>(reached[next].getType()) ||
        shapes.getVolume(reached[next]) != shapes.getVolume(tensor))
      continue;
    if (auto product = dyn_cast<MatmulOpInterface>(op))
      products.push_back(product);
    else if (canJoinChain(op))
      reached.insert_range(op->getOperands());
  }
  return products;
}

bool bmm::mayEndChain(Value tensor, ShapeAnalysis &shapes) {
  for (MatmulOpInterface outer : findProducts(tensor, shapes))
    for (auto [side, factor] : llvm::enumerate(outer->getOperands()))
      for (MatmulOpInterface inner : findProducts(factor, shapes))
        if (isNarrow(shapes.getLoopSizes(inner).back()) &&
            isNarrow(shapes.getLoopSizes(outer).end()[side ? -3 : -2]))
          return true;
  return false;
}
