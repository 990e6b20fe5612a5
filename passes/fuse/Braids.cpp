//===- Braids.cpp - Products that share their scores ----------------------===//

#include "passes/fuse/Braids.h"

#include "passes/fuse/BraidBuilder.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// Inner products, all that depends on them pointwise, and the outer products
/// in which that ends.
class Web {
public:
  Web(MatmulOpInterface seed, ShapeAnalysis &shapes)
      : shapes(shapes), block(seed->getBlock()),
        volume(shapes.getVolume(seed->getResult(0))) {
    addSources(seed->getResult(0));
    // Forwards to the outer products, and from those back to further inner
    // ones.
    for (size_t next = 0; next < reached.size() && isSmall(); ++next)
      for (Operation *user : reached[next]->getUsers())
        if (auto product = dyn_cast<MatmulOpInterface>(user);
            product && user->getBlock() == block)
          addOuter(product);
        else if (canLieBetween(user))
          reached.insert(user);
    llvm::sort(outers, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });

    for (Operation *outer : outers)
      addReached(outer);
    for (size_t next = 0; next < between.size(); ++next)
      addReached(between[next]);
    for (Operation *op : between)
      if (!llvm::all_of(op->getUsers(), [&](Operation *user) {
            return between.contains(user) || llvm::is_contained(outers, user) ||
                   asksForSize(user);
          }))
        taps.push_back(op->getResult(0));
  }

  /// One product on each side is a plain chain.
  bool isTangled() const {
    return isSmall() && taps.size() <= 1 && !outers.empty() &&
           inners.size() + outers.size() > 2;
  }

  StringRef findObstacle() const {
    // A job takes all its keys, so there must be rows for enough of them.
    constexpr int64_t kMaxKeysPerRow = 16;
    for (MatmulOpInterface outer : outers) {
      bool onRight = between.contains(outer.getRhs().getDefiningOp());
      Extents sizes = shapes.getLoopSizes(outer);
      if (between.contains(outer) ||
          onRight == between.contains(outer.getLhs().getDefiningOp()))
        return "what lies between them is also used elsewhere";
      if (!isHalf(getElementTypeOrSelf(outer.getLhs())) ||
          !isNarrow(sizes.end()[onRight ? -3 : -2]))
        return "the later ones need 16 bits, and rows of a static length from "
               "2 to 256";
      int64_t keys = getNominal(sizes.back());
      if (keys <= 1 || getNominal(volume) == 0 ||
          keys > kMaxKeysPerRow * (getNominal(volume) / keys))
        return "there is nothing to stream, or too much for so few rows";
      if (shapes.getVolume(outer->getOperand(onRight)) != volume)
        return "the first one's result is repeated";
    }
    return "";
  }

  Members between;
  SmallVector<MatmulOpInterface, 4> inners, outers;
  /// Those of them that other ops read too.
  SmallVector<Value, 1> taps;

private:
  /// They bound the walk, and the pairs of outer products that are tried.
  static constexpr size_t kMaxMembers = 128, kMaxOuters = 4;

  bool canLieBetween(Operation *op) const {
    return op && op->getBlock() == block && canJoinChain(op) &&
           !isa<ReduceOp>(op) && shapes.getVolume(op->getResult(0)) == volume;
  }

  bool isSmall() const {
    return reached.size() + seen.size() <= 2 * kMaxMembers &&
           outers.size() <= kMaxOuters;
  }

  /// Adds the narrow products that `tensor` is computed from.
  void addSources(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    if (!op || !isSmall() || !seen.insert(op).second)
      return;
    if (auto product = dyn_cast<MatmulOpInterface>(op);
        product && op->getBlock() == block &&
        shapes.getVolume(tensor) == volume &&
        isNarrow(shapes.getLoopSizes(product).back())) {
      inners.push_back(product);
      reached.insert(op);
    } else if (canLieBetween(op)) {
      for (Value operand : op->getOperands())
        addSources(operand);
    }
  }

  void addOuter(MatmulOpInterface op) {
    if (llvm::is_contained(outers, op))
      return;
    outers.push_back(op);
    for (Value factor : op->getOperands())
      if (reached.contains(factor.getDefiningOp()))
        addSources(factor);
  }

  void addReached(Operation *user) {
    for (Value operand : user->getOperands())
      if (reached.contains(operand.getDefiningOp()))
        between.insert(operand.getDefiningOp());
  }

  ShapeAnalysis &shapes;
  Block *block;
  AffineExpr volume;
  SmallPtrSet<Operation *, 16> seen;
  /// The inner products, and all that depends on them pointwise.
  Members reached;
};

struct Built {
  Traced traced;
  Members members;
};
} // namespace

/// Two sums of this many columns fill half of a thread's registers.
constexpr int64_t kMaxSharedWidth = 128;

/// An op for each outer product or pair of them, or else why there are none.
static StringRef buildAll(const Web &web, ShapeAnalysis &shapes,
                          SmallVectorImpl<Built> &all) {
  StringRef obstacle;
  Value tap = web.taps.empty() ? Value() : web.taps[0];
  auto build = [&](ArrayRef<MatmulOpInterface> outers) {
    Members members = web.between;
    std::variant<Traced, StringRef> built =
        buildBraid(outers, members, tap, shapes);
    auto *traced = std::get_if<Traced>(&built);
    if (!traced) {
      obstacle = std::get<StringRef>(built);
      return false;
    }
    all.push_back({*traced, members});
    if (traced->tensors.back() == tap)
      tap = {};
    return true;
  };
  for (SmallVector<MatmulOpInterface, 4> left = web.outers; !left.empty();) {
    MatmulOpInterface outer = left.pop_back_val();
    bool onRight = web.between.contains(outer.getRhs().getDefiningOp());
    int64_t width =
        getNominal(shapes.getLoopSizes(outer).end()[onRight ? -3 : -2]);
    MatmulOpInterface *partner =
        llvm::find_if(left, [&](MatmulOpInterface other) {
          return width <= kMaxSharedWidth && build({other, outer});
        });
    if (partner != left.end())
      left.erase(partner);
    else if (!build(outer))
      return obstacle;
  }
  return tap ? "what lies between them is also used elsewhere" : "";
}

void bmm::formBraids(Block &block, ShapeAnalysis &shapes, bool remarks) {
  // A product can be in only one web. Those that spare the most memory come
  // first.
  auto seeds = llvm::to_vector(block.getOps<MatmulOpInterface>());
  llvm::stable_sort(seeds, [&](Operation *a, Operation *b) {
    return getNominal(shapes.getVolume(a->getResult(0))) >
           getNominal(shapes.getVolume(b->getResult(0)));
  });
  DenseSet<Operation *> done;
  for (MatmulOpInterface seed : seeds) {
    if (done.contains(seed) || !isNarrow(shapes.getLoopSizes(seed).back()))
      continue;
    Web web(seed, shapes);
    if (!web.isTangled())
      continue;
    for (Operation *inner : web.inners)
      done.insert(inner);
    SmallVector<Built, 3> all;
    StringRef obstacle = web.findObstacle();
    if (obstacle.empty())
      obstacle = buildAll(web, shapes, all);
    if (!obstacle.empty()) {
      for (Built &each : all)
        each.traced.op.erase();
      if (remarks)
        emitRemark(web.outers[0].getLoc())
            << "not braided with the products before it: " << obstacle;
      continue;
    }
    DenseSet<Operation *> erased;
    for (Built &each : all) {
      each.members.remove_if(
          [&](Operation *op) { return erased.contains(op); });
      erased.insert_range(replaceMembers(each.traced, each.members, shapes));
    }
    done.insert_range(erased);
  }
}
