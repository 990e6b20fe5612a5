//===- Indexing.cpp - Rewrites that let indexing fuse ---------------------===//

#include "passes/fuse/Indexing.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/decompose/Decompose.h"
#include "passes/fuse/Chains.h"
#include "passes/fuse/Elements.h"

using namespace mlir;
using namespace mlir::bmm;

/// The most parts of a concat among which its readers choose.
constexpr size_t kMaxParts = 4;

/// Whether only pointwise ops read the elements of `tensor`.
static bool feedsPointwise(Value tensor) {
  return llvm::all_of(tensor.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<TransposeOp, ReshapeOp>(user) ||
        (isa<ConcatOp>(user) && user->getNumOperands() <= kMaxParts))
      return feedsPointwise(user->getResult(0));
    return isa<tensor::DimOp>(user) ||
           (isa<PointwiseOp>(user) && !isTable(use));
  });
}

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

namespace {
/// What a slice takes of one dimension.
struct Range {
  AffineExpr offset, size;
  int64_t step = 1, stated = ShapedType::kDynamic;
  bool whole = true;
};
using Window = SmallVector<Range>;

class SliceHoister {
public:
  SliceHoister(Block &block, ShapeAnalysis &shapes)
      : shapes(shapes), b(block.getParentOp()->getLoc(), block.getParentOp()) {}

  /// Replaces `op` and its slices by a copy of it for each, if that pays.
  bool hoist(Operation *op) {
    if (!(isa<PointwiseOp, TransposeOp, ReshapeOp>(op) || isProduct(op)) ||
        !pays(op))
      return false;
    auto slices = llvm::to_vector(op->getUsers());
    llvm::sort(slices, [](Operation *x, Operation *y) {
      return x->isBeforeInBlock(y);
    });
    for (Operation *slice : slices) {
      b.setLoc(op->getLoc());
      b.setInsertionPoint(slice);
      slice->getResult(0).replaceAllUsesWith(apply(op, cast<SliceOp>(slice)));
      slice->erase();
    }
    op->erase();
    return true;
  }

private:
  Window getWindow(SliceOp op) {
    Window window;
    for (auto [offset, size, step, stated, extent] :
         llvm::zip(shapes.getIndices(op.getMixedOffsets()), shapes.getSizes(op),
                   op.getSteps(), op.getType().getShape(),
                   shapes.getSizes(op.getInput())))
      window.push_back(
          {offset, size, step, stated, size == extent && step == 1});
    return window;
  }

  Window getWhole(Value tensor) {
    Window window;
    for (auto [size, stated] :
         llvm::zip(shapes.getSizes(tensor), getTensorType(tensor).getShape()))
      window.push_back({b.getAffineConstantExpr(0), size, 1, stated});
    return window;
  }

  /// The same elements of the input of a reshape, if it keeps each dimension
  /// that is cut.
  std::optional<Window> undo(ReshapeOp op, const Window &window) {
    Extents from = shapes.getSizes(op.getInput()), to = shapes.getSizes(op);
    Extents before = getDenseStrides(from), after = getDenseStrides(to);
    Window result = getWhole(op.getInput());
    for (auto [range, size, stride] : llvm::zip(window, to, after)) {
      if (range.whole)
        continue;
      size_t dim = 0;
      while (dim < from.size() && (from[dim] != size || before[dim] != stride))
        ++dim;
      if (dim == from.size())
        return std::nullopt;
      result[dim] = range;
    }
    return result;
  }

  /// Whether `window` keeps all of a grouped product but for some columns.
  static bool keepsGroups(const Window &window) {
    return llvm::all_of(ArrayRef(window).drop_back(),
                        [](const Range &range) { return range.whole; });
  }

  /// Whether `op` is a product, or the first op of its epilogue.
  static bool followsProduct(Operation *op) {
    return isProduct(op) || (isa<PointwiseOp>(op) &&
                             llvm::any_of(op->getOperands(), [](Value x) {
                               return isa_and_nonnull<MatmulOpInterface>(
                                   skipViews(x).getDefiningOp());
                             }));
  }

  bool pays(Operation *op) {
    SmallVector<Operation *> views;
    if (op->use_empty() || op->getResult(0).hasNUsesOrMore(3) ||
        !isa_and_nonnull<PointwiseOp, MatmulOpInterface, GroupedMatmulOp>(
            skipRearrangements(op->getResult(0), views).getDefiningOp()) ||
        llvm::any_of(views, [](Operation *view) {
          return !view->getOperand(0).hasOneUse();
        }))
      return false;
    // Two halves of a chain would each need its first product.
    if (!op->hasOneUse() && followsProduct(op) &&
        mayEndChain(op->getResult(0), shapes))
      return false;
    AffineExpr taken = b.getAffineConstantExpr(0);
    for (Operation *user : op->getUsers()) {
      auto slice = dyn_cast<SliceOp>(user);
      if (!slice || user->getBlock() != op->getBlock() ||
          shapes.getVolume(slice) == 0 ||
          (isa<ReshapeOp>(op) &&
           !undo(cast<ReshapeOp>(op), getWindow(slice))) ||
          (isa<GroupedMatmulOp>(op) && !keepsGroups(getWindow(slice))) ||
          (isProduct(op) &&
           llvm::any_of(slice.getSteps(),
                        [](int64_t step) { return step != 1; })) ||
          (!op->hasOneUse() && !feedsPointwise(slice)))
        return false;
      taken = taken + shapes.getVolume(slice);
    }
    return getNominal(taken) <= getNominal(shapes.getVolume(op->getResult(0)));
  }

  Value cut(Value tensor, const Window &window) {
    Extents offsets, sizes;
    SmallVector<int64_t> steps, shape;
    for (const Range &range : window) {
      offsets.push_back(range.offset);
      sizes.push_back(range.size);
      steps.push_back(range.step);
      shape.push_back(range.stated);
    }
    return shapes.slice(b, tensor, offsets, steps, sizes, shape);
  }

  /// What `slice` takes of `op`, from slices of that op's operands.
  Value apply(Operation *op, SliceOp slice) {
    Window window = getWindow(slice);
    if (auto reshape = dyn_cast<ReshapeOp>(op))
      return shapes.reshapeLike(
          b, cut(reshape.getInput(), *undo(reshape, window)), slice);
    if (auto transpose = dyn_cast<TransposeOp>(op)) {
      ArrayRef<int64_t> order = transpose.getPermutation();
      return shapes.create<TransposeOp>(
          b,
          cut(transpose.getInput(),
              applyPermutation(window, invertPermutationVector(order))),
          order);
    }
    // The first loops are the result's dimensions.
    SmallVector<Value> operands;
    for (auto [operand, map] : llvm::zip(
             op->getOperands(), cast<LoopNestOpInterface>(op).getLoopMaps())) {
      Window own = getWhole(operand);
      for (auto [range, index] : llvm::zip(own, map.getResults()))
        if (auto loop = dyn_cast<AffineDimExpr>(index);
            loop && loop.getPosition() < window.size())
          range = window[loop.getPosition()];
      operands.push_back(cut(operand, own));
    }
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    Value result = copy->getResult(0);
    // Where no operand gives a size, the result is repeated.
    SmallVector<int64_t> shape(slice.getType().getShape());
    for (auto [size, dims] :
         llvm::zip(shape, getLoopFollowers(cast<LoopNestOpInterface>(op))))
      size = dims.empty() && ShapedType::isDynamic(size) ? 1 : size;
    result.setType(slice.getType().clone(shape));
    (void)shapes.visit(copy);
    if (result.getType() == slice.getType())
      return result;
    return shapes.create<BroadcastOp>(
        b, slice.getType(), result,
        llvm::to_vector(llvm::seq<int64_t>(slice.getType().getRank())),
        slice.getSizes());
  }

  ShapeAnalysis &shapes;
  ImplicitLocOpBuilder b;
};
} // namespace

void bmm::hoistSlices(Block &block, ShapeAnalysis &shapes) {
  SliceHoister hoister(block, shapes);
  // A slice of a slice can move once that has.
  constexpr int kMaxRounds = 4;
  bool changed = true;
  for (int round = 0; round < kMaxRounds && std::exchange(changed, false);
       ++round)
    // Hoisting erases only the op and what stands after it.
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block))))
      changed |= hoister.hoist(op);
}

//===----------------------------------------------------------------------===//
// Parts
//===----------------------------------------------------------------------===//

/// Parts of one size are told apart by a further dimension, and are all read.
static Value selectPart(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes,
                        ConcatOp op) {
  size_t dim = op.getDimension(), count = op.getParts().size();
  Extents sizes = shapes.getSizes(op.getParts()[0]);
  sizes.insert(sizes.begin() + dim, b.getAffineConstantExpr(1));
  // A constant needs no input, as long as some part gives the sizes.
  auto constants = llvm::map_to_vector(op.getParts(), getSplatValue);
  if (!llvm::is_contained(constants, TypedAttr()))
    constants[0] = {};
  SmallVector<Value> inputs;
  for (auto [part, constant] : llvm::zip(op.getParts(), constants))
    if (!constant)
      inputs.push_back(shapes.reshape(b, part, sizes));
  sizes[dim] = b.getAffineConstantExpr(int64_t(count));
  inputs.push_back(shapes.countAlong(b, b.getAffineConstantExpr(0), sizes[dim],
                                     dim, sizes.size()));
  auto compute = [&](ValueRange all) {
    Value chosen;
    auto given = all.begin();
    for (auto [part, constant] : llvm::enumerate(constants)) {
      Value own = constant ? arith::ConstantOp::create(b, constant) : *given++;
      chosen =
          !chosen ? own
                  : arith::SelectOp::create(
                        b,
                        arith::CmpIOp::create(
                            b, arith::CmpIPredicate::eq, all.back(),
                            arith::ConstantIntOp::create(b, int64_t(part), 64)),
                        own, chosen);
    }
    return chosen;
  };
  return shapes.map(b, getShape(sizes), inputs, compute);
}

/// Any other parts are tables, of which an index lies within just one.
static Value lookUpPart(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes,
                        ConcatOp op) {
  size_t dim = op.getDimension(), count = op.getParts().size();
  Extents sizes = shapes.getSizes(op);
  SmallVector<Value> inputs, indices;
  AffineExpr start = b.getAffineConstantExpr(0);
  for (Value part : op.getParts()) {
    indices.push_back(
        shapes.countAlong(b, start, sizes[dim], dim, sizes.size()));
    start = start - shapes.getSizes(part)[dim];
    inputs.push_back(viewAsTable(b, shapes, part, int64_t(dim)));
  }
  inputs.append(indices);
  auto compute = [&](ValueRange all) {
    Value found = arith::ConstantOp::create(
        b, b.getZeroAttr(op.getType().getElementType()));
    for (size_t part = 0; part < count; ++part)
      found = LookupOp::create(b, found.getType(), all[part], all[count + part],
                               /*wrap=*/false, found);
    return found;
  };
  return shapes.map(b, getShape(sizes), inputs, compute,
                    SmallVector<unsigned>(count, 1));
}

static bool mayChoose(ConcatOp op, ShapeAnalysis &shapes) {
  return op.getParts().size() <= kMaxParts &&
         !isFp8(op.getType().getElementType()) && shapes.getVolume(op) != 0;
}

static bool areAlike(OperandRange parts, ShapeAnalysis &shapes) {
  return llvm::all_of(parts, [&](Value part) {
    return shapes.getSizes(part) == shapes.getSizes(parts[0]);
  });
}

bool bmm::selectsConstant(ConcatOp op, ShapeAnalysis &shapes) {
  return mayChoose(op, shapes) && areAlike(op.getParts(), shapes) &&
         llvm::any_of(op.getParts(),
                      [](Value part) { return bool(getSplatValue(part)); });
}

void bmm::chooseAmongParts(Block &block, ShapeAnalysis &shapes) {
  for (ConcatOp op : llvm::make_early_inc_range(block.getOps<ConcatOp>())) {
    OperandRange parts = op.getParts();
    if (!(mayChoose(op, shapes) && feedsPointwise(op)) &&
        !selectsConstant(op, shapes))
      continue;
    SmallVector<Operation *> views;
    auto isComputed = [&](Value part) {
      return isa_and_nonnull<LoopNestOpInterface>(
                 skipRearrangements(part, views).getDefiningOp()) &&
             llvm::count(parts, part) == 1;
    };
    bool alike = areAlike(parts, shapes);
    if (!alike && llvm::all_of(parts, isComputed))
      continue;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    Value chosen =
        alike ? selectPart(b, shapes, op) : lookUpPart(b, shapes, op);
    op.replaceAllUsesWith(shapes.reshapeLike(b, chosen, op));
    eraseIfUnused(op);
  }
}
