//===- Norms.cpp - Row ops that a thin product runs as it loads -----------===//

#include "passes/fuse/Norms.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::bmm;

/// Each block repeats the reductions, which pays only while they are few.
constexpr int64_t kMaxRows = 4, kMaxReductions = 3;

static SmallVector<int64_t> getLongDims(Value tensor) {
  return llvm::filter_to_vector(getTensorType(tensor).getShape(),
                                [](int64_t size) { return size != 1; });
}

/// The loops that index those dimensions.
static SmallVector<AffineExpr> getLongLoops(Value tensor, AffineMap map) {
  SmallVector<AffineExpr> loops;
  for (auto [size, loop] :
       llvm::zip(getTensorType(tensor).getShape(), map.getResults()))
    if (size != 1)
      loops.push_back(loop);
  return loops;
}

namespace {
class Norm {
public:
  static std::optional<Norm> match(FusedOp op) {
    auto reductions = op.getBody()->getOps<AcrossOp>();
    if (!op.getFactors().empty() || op.isChain() || op.getSchedule() ||
        op.getNumResults() != 1 || reductions.empty() ||
        llvm::range_size(reductions) > kMaxReductions ||
        !getTensorType(op.getResult(0)).hasStaticShape() ||
        !op.getBody()->getOps<LookupOp>().empty() ||
        !llvm::all_of(reductions, [](AcrossOp across) {
          return across.getType().isF32() && across.getLoops().size() == 1;
        }))
      return std::nullopt;
    Norm norm(op);
    if (norm.loops.size() != op.getNumLoops())
      return std::nullopt;
    for (OpOperand &input : op.getInputsMutable()) {
      if (skipViews(input.get()).getDefiningOp<IotaOp>())
        return std::nullopt;
      if (!norm.main && isArithmeticFloat(getElementTypeOrSelf(input.get())) &&
          getLongLoops(input.get(), norm.maps[input.getOperandNumber()]) ==
              norm.loops)
        norm.main = &input;
    }
    norm.summed =
        llvm::find(norm.loops,
                   getAffineDimExpr((*reductions.begin()).getLoops()[0],
                                    op.getContext())) -
        norm.loops.begin();
    if (!norm.main || !norm.findProducts(op.getResult(0)))
      return std::nullopt;
    // Products that the scheduler takes apart again would each keep a copy.
    SmallVector<int64_t> sizes = getLongDims(op.getResult(0));
    sizes[norm.summed] = 1;
    if (llvm::product_of(sizes) > (norm.products.size() == 1 ? kMaxRows : 1))
      return std::nullopt;
    return norm;
  }

  void fold() {
    for (FusedOp product : products)
      addPrologue(product);
    for (Operation *view : llvm::reverse(views))
      view->erase();
    op.erase();
  }

private:
  explicit Norm(FusedOp op)
      : op(op), maps(op.getLoopMaps()),
        loops(getLongLoops(op.getResult(0), maps.back())) {}

  /// Whether all uses of `value` are as the lhs of a plain product.
  bool findProducts(Value value) {
    return llvm::all_of(value.getUses(), [&](OpOperand &use) {
      if (auto view = dyn_cast<ReshapeOp>(use.getOwner())) {
        views.push_back(view);
        return getLongDims(view) == getLongDims(value) && findProducts(view);
      }
      auto product = dyn_cast<FusedOp>(use.getOwner());
      if (!product || !product.isProduct() || use.getOperandNumber() ||
          product->getBlock() != op->getBlock() || product.getSchedule() ||
          product.getParts() || product.getEnds() ||
          !product.getPrologue().empty() || product.getSideProduct() ||
          !product.getBody()->getOps<AcrossOp>().empty())
        return false;
      products.push_back(product);
      std::optional<unsigned> k = product.findSummedLoop();
      return k && getLongLoops(value, product.getLoopMaps()[0])[summed] ==
                      getAffineDimExpr(*k, op.getContext());
    });
  }

  void addPrologue(FusedOp product) {
    SmallVector<AffineMap> own = product.getLoopMaps();
    SmallVector<AffineExpr> renamed(loops.size());
    for (auto [from, to] :
         llvm::zip(loops, getLongLoops(product.getOperand(0), own[0])))
      renamed[cast<AffineDimExpr>(from).getPosition()] = to;
    auto getMap = [&](OpOperand &input) {
      return maps[input.getOperandNumber()].replaceDimsAndSymbols(
          renamed, {}, product.getNumLoops(), 0);
    };
    auto k = int64_t(*product.findSummedLoop());

    OpBuilder b(op.getContext());
    Block *prologue = b.createBlock(&product.getPrologue());
    product.setOperand(0, main->get());
    own[0] = getMap(*main);
    for (Value factor : product.getFactors())
      prologue->addArgument(getElementTypeOrSelf(factor), op.getLoc());
    SmallVector<Value> yielded(prologue->getArguments());
    IRMapping mapping;
    for (auto [input, argument] :
         llvm::zip(op.getInputsMutable(), op.getBody()->getArguments())) {
      if (&input == main) {
        mapping.map(argument, prologue->getArgument(0));
        continue;
      }
      own.insert(own.begin() + prologue->getNumArguments(), getMap(input));
      product.getModifiersMutable().append(input.get());
      mapping.map(argument,
                  prologue->addArgument(argument.getType(), op.getLoc()));
    }
    yielded[0] = cloneScalars(b, op.getBody()->getTerminator()->getOperands(),
                              mapping)[0];
    YieldOp::create(b, op.getLoc(), yielded);
    for (AcrossOp across : prologue->getOps<AcrossOp>())
      across.setLoops({k});
    product.setMapsAttr(b.getAffineMapArrayAttr(own));
    product->setLoc(b.getFusedLoc({op.getLoc(), product.getLoc()}));
  }

  FusedOp op;
  SmallVector<AffineMap> maps;
  /// Those of the result's dimensions, and the place of the one that is
  /// reduced.
  SmallVector<AffineExpr> loops;
  size_t summed = 0;
  /// The input that becomes the factor.
  OpOperand *main = nullptr;
  SmallVector<Operation *> views;
  SmallVector<FusedOp> products;
};
} // namespace

void bmm::foldNormsIntoFactors(Block &block) {
  for (FusedOp op : llvm::to_vector(block.getOps<FusedOp>()))
    if (std::optional<Norm> norm = Norm::match(op))
      norm->fold();
}
