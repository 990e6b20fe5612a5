//===- Reductions.cpp - Reducing in the order of memory -------------------===//

#include "passes/fuse/Reductions.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <map>

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// Some dimensions of the tensor that is reduced.
using Dims = SmallVector<int64_t>;

/// A tensor that is computed from, element by element.
struct Source {
  Value tensor;
  /// Its dimension for each of those that are reduced or kept; -1 if none.
  Dims dims;
};

/// The pointwise ops that serve only one tensor, and what they read.
class Producers {
public:
  Producers(Value root, ShapeAnalysis &shapes)
      : shapes(shapes), sizes(shapes.getSizes(root)),
        root{root, llvm::to_vector(llvm::seq(std::ssize(sizes)))} {
    all.push_back(this->root);
    for (size_t next = 0; next < all.size(); ++next)
      all.append(expand(all[next]));
  }

  bool isEmpty() const { return all.size() == 1; }

  /// The long ones of `dims`, in runs that are one loop to all that is read.
  SmallVector<Dims> findRuns(Dims dims) {
    llvm::erase_if(dims, [&](int64_t dim) { return sizes[dim] == 1; });
    SmallVector<Dims> runs =
        llvm::map_to_vector(dims, [](int64_t dim) { return Dims{dim}; });
    for (Dims *outer = runs.begin(); outer != runs.end();) {
      Dims *inner = llvm::find_if(runs, [&](const Dims &run) {
        return &run != outer && continues(outer->back(), run.front());
      });
      if (inner == runs.end()) {
        ++outer;
        continue;
      }
      inner->insert(inner->begin(), outer->begin(), outer->end());
      runs.erase(outer);
      outer = runs.begin();
    }
    return runs;
  }

  AffineExpr getVolume(ArrayRef<int64_t> dims) const {
    return bmm::getVolume(
        llvm::map_to_vector(dims, [&](int64_t dim) { return sizes[dim]; }),
        root.tensor.getContext());
  }

  /// Of `dim` in the largest tensor that is read, or 0.
  int64_t getStride(int64_t dim) {
    const Source &largest = *llvm::max_element(
        all, [&](auto &a, auto &b) { return countRead(a) < countRead(b); });
    return follows(largest, dim)
               ? std::abs(getNominal(shapes.getLayout(largest.tensor)
                                         .strides[largest.dims[dim]]))
               : 0;
  }

  /// The root, computed with one dimension for each of `groups`.
  Value regroup(ImplicitLocOpBuilder &b, ArrayRef<Dims> groups) {
    return regroup(b, groups, root);
  }

private:
  bool follows(const Source &source, int64_t dim) {
    return source.dims[dim] >= 0 &&
           getTensorType(source.tensor).getDimSize(source.dims[dim]) != 1;
  }

  int64_t countRead(const Source &source) {
    return expanded.contains(source.tensor.getDefiningOp())
               ? 0
               : getNominal(shapes.getVolume(source.tensor));
  }

  /// What `source` is computed from, if that is ours to change.
  SmallVector<Source> expand(const Source &source) {
    constexpr size_t kMaxSources = 64;
    Operation *op = source.tensor.getDefiningOp();
    auto pointwise = dyn_cast_or_null<PointwiseOp>(op);
    if (!isa_and_nonnull<PointwiseOp, TransposeOp>(op) || !op->hasOneUse() ||
        (pointwise && llvm::any_of(pointwise.getInputsMutable(), isTable)) ||
        (!expanded.contains(op) && all.size() > kMaxSources))
      return {};
    expanded.insert(op);
    return llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      Source read{operand, source.dims};
      int64_t added = getTensorType(source.tensor).getRank() -
                      getTensorType(operand).getRank();
      for (int64_t &dim : read.dims)
        if (dim >= 0)
          dim = pointwise ? std::max<int64_t>(dim - added, -1)
                          : cast<TransposeOp>(op).getPermutation()[dim];
      return read;
    });
  }

  bool continues(int64_t outer, int64_t inner) {
    return llvm::all_of(all, [&](const Source &source) {
      if (follows(source, outer) != follows(source, inner))
        return false;
      if (!follows(source, outer) ||
          expanded.contains(source.tensor.getDefiningOp()))
        return true;
      Extents strides = shapes.getLayout(source.tensor).strides;
      return strides[source.dims[outer]] ==
             multiply(strides[source.dims[inner]], sizes[inner]);
    });
  }

  Value regroup(ImplicitLocOpBuilder &b, ArrayRef<Dims> groups,
                const Source &source) {
    Value &made = known[{source.tensor.getAsOpaquePointer(), source.dims}];
    if (made)
      return made;
    Extents own = shapes.getSizes(source.tensor), merged;
    Dims order;
    for (const Dims &group : groups) {
      merged.push_back(b.getAffineConstantExpr(1));
      for (int64_t dim : group)
        if (source.dims[dim] >= 0) {
          order.push_back(source.dims[dim]);
          merged.back() = multiply(merged.back(), own[order.back()]);
        }
    }
    Operation *op = source.tensor.getDefiningOp();
    if (!expanded.contains(op))
      return made = shapes.reshape(
                 b,
                 isIdentityPermutation(order)
                     ? source.tensor
                     : shapes.create<TransposeOp>(b, source.tensor, order),
                 merged);
    auto operands =
        llvm::map_to_vector(expand(source), [&](const Source &read) {
          return regroup(b, groups, read);
        });
    if (isa<TransposeOp>(op))
      return made = operands[0];
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    made = copy->getResult(0);
    made.setType(getTensorType(made).clone(getShape(merged)));
    (void)shapes.visit(copy);
    return made;
  }

  ShapeAnalysis &shapes;
  Extents sizes;
  Source root;
  SmallVector<Source> all;
  DenseSet<Operation *> expanded;
  std::map<std::pair<void *, Dims>, Value> known;
};
} // namespace

Dims bmm::findMerged(ReshapeOp reshape, size_t dim, ShapeAnalysis &shapes) {
  Extents from = shapes.getSizes(reshape.getInput()),
          to = shapes.getSizes(reshape);
  size_t after = to.size() - dim - 1;
  if (from.size() <= to.size() ||
      ArrayRef(from).take_front(dim) != ArrayRef(to).take_front(dim) ||
      ArrayRef(from).take_back(after) != ArrayRef(to).take_back(after))
    return {};
  return llvm::to_vector(
      llvm::seq<int64_t>(int64_t(dim), int64_t(from.size() - after)));
}

/// Erases `op` if it is unused, and then likewise what it read.
static void eraseDead(Operation *op) {
  llvm::SetVector<Operation *> pending(llvm::from_range, ArrayRef(op));
  while (!pending.empty()) {
    Operation *dead = pending.pop_back_val();
    if (!dead->use_empty() ||
        (dead != op && !isa<PointwiseOp, TransposeOp, ReshapeOp>(dead)))
      continue;
    for (Value operand : dead->getOperands())
      if (Operation *source = operand.getDefiningOp())
        pending.insert(source);
    dead->erase();
  }
}

static void followMemory(ReduceOp op, ShapeAnalysis &shapes) {
  auto reshape = op.getInput().getDefiningOp<ReshapeOp>();
  Dims merged =
      reshape ? findMerged(reshape, op.getDimension(), shapes) : Dims();
  if (merged.empty() || !reshape->hasOneUse() || shapes.getVolume(reshape) == 0)
    return;
  Producers producers(reshape.getInput(), shapes);
  SmallVector<Dims> runs = producers.findRuns(merged);
  if (runs.empty() ||
      (runs.size() == 1 && producers.isEmpty() && shapes.isFree(reshape)))
    return;

  // The longest run is reduced first. The dimensions of size 1 go with the
  // last.
  llvm::stable_sort(runs, [&](const Dims &a, const Dims &b) {
    return getNominal(producers.getVolume(a)) >
           getNominal(producers.getVolume(b));
  });
  for (int64_t dim : merged)
    if (producers.getVolume(dim) == 1)
      runs.back().insert(runs.back().begin(), dim);
  SmallVector<Dims> groups;
  for (int64_t dim : llvm::seq(reshape.getInput().getType().getRank()))
    if (dim == merged[0])
      groups.append(runs);
    else if (!llvm::is_contained(merged, dim))
      groups.push_back({dim});
  // What a step leaves for the next lies as its source does, so that their
  // loops merge.
  if (runs.size() > 1)
    llvm::stable_sort(groups, [&](const Dims &a, const Dims &b) {
      return producers.getStride(a.back()) > producers.getStride(b.back());
    });

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value value = producers.regroup(b, groups);
  Type element = op.getType().getElementType(),
       wide =
           runs.size() > 1 ? getSumType(getElementTypeOrSelf(value)) : element;
  for (const Dims &run : runs) {
    size_t dim = llvm::find(groups, run) - groups.begin();
    groups.erase(groups.begin() + dim);
    Extents kept = shapes.getSizes(value);
    kept.erase(kept.begin() + dim);
    value =
        shapes.create<ReduceOp>(b, RankedTensorType::get(getShape(kept), wide),
                                op.getCombiner(), value, dim);
  }
  Dims order = llvm::to_vector(llvm::seq(std::ssize(groups)));
  llvm::sort(order,
             [&](int64_t x, int64_t y) { return groups[x] < groups[y]; });
  if (!isIdentityPermutation(order))
    value = shapes.create<TransposeOp>(b, value, order);
  if (getElementTypeOrSelf(value) != element)
    value = shapes.map(b, getTensorType(value).getShape(), value,
                       [&](ValueRange total) {
                         return arith::TruncFOp::create(b, element, total[0]);
                       });
  op.replaceAllUsesWith(shapes.reshapeLike(b, value, op));
  eraseDead(op);
}

void bmm::followMemory(Block &block, ShapeAnalysis &shapes) {
  for (ReduceOp op : llvm::to_vector(block.getOps<ReduceOp>()))
    ::followMemory(op, shapes);
}
