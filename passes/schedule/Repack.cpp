//===- Repack.cpp - Copies of factors, with aligned rows ------------------===//

#include "passes/schedule/Rewrites.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/families/Families.h"
#include "passes/schedule/SplitPrecision.h"

using namespace mlir;
using namespace mlir::bmm;

Repacking::Repacking(const Problem &problem, const Schedule &schedule) {
  const KernelFamily &family = getFamily(schedule.family);
  splitsPrecision =
      problem.precision == Precision::SplitBF16 &&
      schedule.repack == Repack::Both && family.abilities.tensorCores &&
      !problem.prologue && !problem.cut && !problem.factors[0].as &&
      !problem.factors[1].as && along(problem.sizes, Axis::K) != 1;
  for (auto [index, factor] : llvm::enumerate(problem.factors))
    if (splitsPrecision && problem.getUnitAxis(factor) == getFreeAxis(index))
      rows[index] = getFreeAxis(index);
    else if (schedule.repacks(index))
      rows[index] = family.getRepackAxis(problem, index);
  // A group may start anywhere, so aligned rows lie across the cut.
  for (auto [index, axis] : llvm::enumerate(rows))
    if (axis && axis == problem.cut)
      axis = axis == Axis::K ? getFreeAxis(index) : Axis::K;
}

namespace {
/// The copy has a loop for each dimension of the factor, and under split
/// precision a last one for the values of an element.
class Repacker {
public:
  Repacker(FusedOp op, const Problem &problem, unsigned factor, Axis rowAxis,
           bool splitsPrecision, ShapeAnalysis &shapes)
      : b(op.getLoc(), op), shapes(shapes), factor(factor),
        operand(op->getOpOperand(factor ^ problem.swapped)),
        map(op.getLoopMaps()[operand.getOperandNumber()]),
        type(getTensorType(operand.get())),
        whole(shapes.getSizes(operand.get())), sizes(whole),
        shape(type.getShape()),
        needsPadding(rowAxis != Axis::K ||
                     getNominal(along(problem.sizes, Axis::K)) == 1) {
    const Problem::Operand &source = problem.factors[factor];
    if (splitsPrecision)
      k = getDims(along(problem.loops, Axis::K))[0];
    for (unsigned loop = 0; loop < problem.getBatchRank(); ++loop)
      if (source.strides[loop] != 0)
        outer.append(getDims(problem.loops[loop]));
    outer.append(getDims(along(
        problem.loops, rowAxis == Axis::K ? getFreeAxis(factor) : Axis::K)));
    row = getDims(along(problem.loops, rowAxis));

    // Along any other dimension, one element is kept.
    llvm::SmallBitVector kept = op.getRegionLoops();
    for (auto [dim, index] : llvm::enumerate(map.getResults())) {
      if (llvm::is_contained(llvm::concat<int64_t>(outer, row), int64_t(dim)))
        continue;
      units.push_back(int64_t(dim));
      if (sizes[dim] == 1)
        continue;
      if (!kept[cast<AffineDimExpr>(index).getPosition()] && !problem.cut)
        terms = dim;
      sizes[dim] = b.getAffineConstantExpr(1);
      shape[dim] = 1;
    }
  }

  /// Null if an earlier copy serves.
  FusedOp run() {
    FusedOp copy = createCopy();
    b.setInsertionPoint(copy);
    Value memory = createMemory(copy.getResult(0));
    if (Value earlier = k || terms ? Value() : findTwin(copy, memory)) {
      copy.erase();
      for (Operation *view = memory.getDefiningOp(); view;)
        std::exchange(view, isView(view) ? view->getOperand(0).getDefiningOp()
                                         : nullptr)
            ->erase();
      b.setInsertionPoint(operand.getOwner());
      operand.set(repeat(earlier));
      return nullptr;
    }
    b.setInsertionPointAfter(copy);
    Value packed =
        shapes.create<PlaceOp>(b, copy.getType(0), copy.getResult(0), memory);
    if (k) {
      whole[*k] = sizes[*k] =
          multiply(sizes[*k], b.getAffineConstantExpr(kSplitValues));
      shape[*k] = getShape(sizes)[*k];
      packed = shapes.reshape(b, packed, sizes, shape);
    }
    operand.set(repeat(packed));
    return copy;
  }

private:
  /// What one of the last kernels has copied as `copy` would to `memory`. Both
  /// products of a backward pass read the same gradient.
  Value findTwin(FusedOp copy, Value memory) {
    constexpr int kKernels = 4;
    Operation *op = copy;
    for (int seen = 0; seen < kKernels && (op = op->getPrevNode());
         seen += isa<FusedOp>(op)) {
      auto placed = dyn_cast<PlaceOp>(op);
      if (!placed || !placed.getOwnBuffer() ||
          !llvm::all_of(placed->getUsers(), llvm::IsaPred<FusedOp>) ||
          !isSame(placed.getValue().getDefiningOp<FusedOp>(), copy))
        continue;
      Value view = shapes.reshapeLike(b, placed, memory);
      Layout own = shapes.getLayout(view), wanted = shapes.getLayout(memory);
      if (own.buffer == shapes.getLayout(placed).buffer &&
          own.strides == wanted.strides && (own.padded || !needsPadding))
        return view;
      if (view != placed)
        view.getDefiningOp()->erase();
    }
    return {};
  }

  /// Whether both copy the same elements in the same order.
  static bool isSame(FusedOp other, FusedOp copy) {
    auto getSource = [](FusedOp op) {
      Value source = op.getOperand(0);
      while (auto view = source.getDefiningOp<ReshapeOp>())
        source = view.getInput();
      return source;
    };
    return other && other.getNumOperands() == 1 && other.getFactors().empty() &&
           other.getBody()->without_terminator().empty() &&
           other.getLoopMaps()[0] == other.getLoopMaps()[1] &&
           getSource(other) == getSource(copy);
  }

  /// The copy's loops for those of the op.
  SmallVector<int64_t> getDims(ArrayRef<int64_t> loops) {
    SmallVector<int64_t> dims;
    for (int64_t loop : loops)
      dims.push_back(*map.getResultPosition(b.getAffineDimExpr(loop)));
    if (k && llvm::is_contained(dims, *k))
      dims.push_back(type.getRank());
    return dims;
  }

  /// The factor, with the elements that it repeats once each.
  Value createSource() {
    Extents read = sizes;
    SmallVector<int64_t> stated = shape;
    if (terms)
      std::tie(read[*terms], stated[*terms]) =
          std::pair(whole[*terms], type.getDimSize(*terms));
    return shapes.slice(b, operand.get(),
                        Extents(read.size(), b.getAffineConstantExpr(0)),
                        SmallVector<int64_t>(read.size(), 1), read, stated);
  }

  FusedOp createCopy() {
    unsigned rank = type.getRank(), loops = rank + bool(k);
    AffineMap all = b.getMultiDimIdentityMap(loops);
    SmallVector<Value> operands = {createSource()};
    SmallVector<AffineMap> maps = {all.getMajorSubMap(rank)};
    if (!rank)
      maps[0] = AffineMap::get(b.getContext());
    Type element = type.getElementType();
    SmallVector<Type> arguments = {terms ? getSumType(element) : element};
    RankedTensorType result = type.clone(shape);
    AffineMap written = maps[0];
    if (terms)
      written = written.replace(b.getAffineDimExpr(*terms),
                                b.getAffineConstantExpr(0), loops, 0);
    if (k) {
      operands.push_back(
          shapes.countAlong(b, b.getAffineConstantExpr(0),
                            b.getAffineConstantExpr(kSplitValues), 0, 1));
      maps.push_back(all.getMinorSubMap(1));
      arguments.push_back(b.getI64Type());
      result = RankedTensorType::Builder(result)
                   .insertDim(kSplitValues, *k + 1)
                   .setElementType(b.getBF16Type());
      written = written.insertResult(b.getAffineDimExpr(rank), *k + 1);
    }
    maps.push_back(written);

    auto copy = FusedOp::create(
        b, result, ValueRange(operands).take_front(bool(terms)), ValueRange(),
        ValueRange(operands).drop_front(bool(terms)), maps);
    OpBuilder::InsertionGuard guard(b);
    Block *body =
        b.createBlock(&copy.getRegion(), {}, arguments,
                      SmallVector<Location>(arguments.size(), b.getLoc()));
    Value value = body->getArgument(0);
    if (value.getType() != element)
      value = arith::TruncFOp::create(b, element, value);
    YieldOp::create(b, k ? splitIntoBF16(b, value, factor, body->getArgument(1))
                         : value);
    (void)shapes.visit(copy);
    return copy;
  }

  /// A view like `result` of a new buffer, in which each row is padded.
  Value createMemory(Value result) {
    auto order = llvm::map_to_vector(
        llvm::concat<int64_t>(units, outer, row), [&](int64_t loop) {
          return !k || loop <= *k         ? loop
                 : loop == type.getRank() ? *k + 1
                                          : loop + 1;
        });
    Extents ordered = applyPermutation(shapes.getSizes(result), order);
    Extents used(ArrayRef(ordered).drop_back(row.size()));
    used.push_back(
        getVolume(ArrayRef(ordered).take_back(row.size()), b.getContext()));

    // Long rows start on a cache line, so that a tile reads no sector twice.
    Type element = getElementTypeOrSelf(result);
    int64_t pad =
        (getNominal(used.back()) > 512 ? 128 : 16) / getByteWidth(element);
    Extents padded = used;
    padded.back() = used.back().ceilDiv(pad) * pad;
    Value memory = shapes.create<AllocateOp>(
        b, RankedTensorType::get(getShape(padded), element),
        shapes.materialize(b, padded, getShape(padded)));
    memory = shapes.slice(
        b, memory, Extents(used.size(), b.getAffineConstantExpr(0)),
        SmallVector<int64_t>(used.size(), 1), used, getShape(used));
    memory = shapes.reshape(b, memory, ordered);
    return isIdentityPermutation(order)
               ? memory
               : shapes.create<TransposeOp>(b, memory,
                                            invertPermutationVector(order));
  }

  /// `packed`, repeated where the factor is.
  Value repeat(Value packed) {
    SmallVector<int64_t> stated = shape;
    for (int64_t dim : units)
      if (terms != dim)
        stated[dim] = type.getDimSize(dim);
    if (stated == shape)
      return packed;
    return shapes.create<BroadcastOp>(
        b, getTensorType(packed).clone(stated), packed,
        llvm::to_vector(llvm::seq(type.getRank())),
        shapes.materialize(b, whole, stated));
  }

  ImplicitLocOpBuilder b;
  ShapeAnalysis &shapes;
  unsigned factor;
  OpOperand &operand;
  AffineMap map;
  RankedTensorType type;
  /// The sizes of the factor and of its copy, and what the copy's type says.
  Extents whole, sizes;
  SmallVector<int64_t> shape;
  /// Whether the product's kernel must know that the rows are padded.
  bool needsPadding;
  /// The copy's loops, as they lie in its memory.
  SmallVector<int64_t> units, outer, row;
  /// The dimensions of the terms, and under split precision of K.
  std::optional<int64_t> terms, k;
};
} // namespace

SmallVector<FusedOp> bmm::repack(FusedOp op, const Repacking &repacking,
                                 ShapeAnalysis &shapes) {
  Problem problem = Problem::get(op, shapes);
  SmallVector<FusedOp> copies;
  for (auto [factor, rows] : llvm::enumerate(repacking.rows))
    if (rows)
      copies.push_back(Repacker(op, problem, factor, *rows,
                                repacking.splitsPrecision, shapes)
                           .run());
  if (repacking.splitsPrecision) {
    op.setPrecision(Precision::Full);
    op.getPrologue().getBlocks().clear();
  }
  shapes.revisit(op);
  llvm::erase(copies, FusedOp());
  return copies;
}
