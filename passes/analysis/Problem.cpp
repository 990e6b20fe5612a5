//===- Problem.cpp - A fused op as sizes and strides ----------------------===//

#include "passes/analysis/Problem.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

int64_t bmm::getNominal(AffineExpr extent) {
  constexpr int64_t kNominalSize = 512;
  if (auto constant = getConstant(extent))
    return *constant;
  auto binary = dyn_cast<AffineBinaryOpExpr>(extent);
  if (!binary)
    return kNominalSize;
  int64_t lhs = getNominal(binary.getLHS()), rhs = getNominal(binary.getRHS());
  switch (extent.getKind()) {
  case AffineExprKind::Add:
    return lhs + rhs;
  case AffineExprKind::Mul:
    return int64_t(std::clamp(double(lhs) * double(rhs), -0x1p48, 0x1p48));
  default:
    return llvm::divideCeilSigned(lhs, std::max<int64_t>(rhs, 1));
  }
}

namespace {
/// One loop, with the stride of each operand along it.
struct Loop {
  AffineExpr size;
  Extents strides;

  /// Whether this loop and `inner` walk memory as one loop would.
  bool continues(const Loop &inner) const {
    return llvm::all_of(llvm::zip(strides, inner.strides), [&](auto pair) {
      return std::get<0>(pair) == std::get<1>(pair) * inner.size;
    });
  }
};

using Loops = SmallVector<Loop, 4>;

} // namespace

static void coalesce(Loops &loops) {
  for (Loop *outer = loops.begin(); outer != loops.end();) {
    Loop *inner = llvm::find_if(loops, [&](Loop &loop) {
      return &loop != outer && outer->continues(loop);
    });
    if (inner == loops.end()) {
      ++outer;
      continue;
    }
    inner->size = inner->size * outer->size;
    loops.erase(outer);
    outer = loops.begin();
  }
}

/// Removes the loop that `rank` rates highest from `loops`, or makes up one of
/// size 1.
static Loop takeBest(Loops &loops, const Loop &unit,
                     function_ref<int64_t(const Loop &)> rank) {
  if (loops.empty())
    return unit;
  Loop *best = llvm::max_element(
      loops, [&](Loop &a, Loop &b) { return rank(a) < rank(b); });
  Loop loop = *best;
  loops.erase(best);
  return loop;
}

Problem Problem::get(FusedOp op, ShapeAnalysis &shapes) {
  MLIRContext *context = op.getContext();
  auto tensors = llvm::to_vector_of<Value>(op.getOperands());
  llvm::append_range(tensors, op.getResults());
  unsigned output = op.getNumOperands();
  Loop unit{getAffineConstantExpr(1, context),
            Extents(tensors.size(), getAffineConstantExpr(0, context))};

  Loops loops;
  for (AffineExpr size : shapes.getLoopSizes(op))
    loops.push_back({size, unit.strides});
  SmallVector<AffineMap> maps = op.getLoopMaps();
  SmallVector<Layout> layouts;
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    layouts.push_back(shapes.getLayout(tensor));
    for (auto [expr, stride] :
         llvm::zip(maps[index].getResults(), layouts.back().strides))
      if (auto loop = dyn_cast<AffineDimExpr>(expr))
        loops[loop.getPosition()].strides[index] = stride;
  }

  Loop k = unit;
  Loops batch, ms, ns;
  std::array<const Loop *, 2> terms = {};
  bool pointwise = op.getFactors().size() < 2;
  for (auto [index, loop] : llvm::enumerate(loops)) {
    if (loop.size == 1)
      continue;
    bool summed = !maps[output].isFunctionOfDim(index);
    if (summed && !pointwise &&
        maps[0].isFunctionOfDim(index) != maps[1].isFunctionOfDim(index))
      terms[maps[1].isFunctionOfDim(index)] = &loop;
    else if (summed)
      k = loop;
    else if (pointwise || (loop.strides[0] == 0) == (loop.strides[1] == 0))
      batch.push_back(loop);
    else
      (loop.strides[1] == 0 ? ms : ns).push_back(loop);
  }
  for (Loops *kind : {&batch, &ms, &ns})
    coalesce(*kind);

  auto bySize = [](const Loop &loop) { return getNominal(loop.size); };
  auto byContiguity = [&](const Loop &loop) {
    return -getNominal(loop.strides[output]);
  };

  Loop n = pointwise ? takeBest(batch, unit, byContiguity)
                     : takeBest(ns, unit, bySize);
  Loop m = pointwise ? takeBest(batch, unit, byContiguity)
                     : takeBest(ms, unit, bySize);
  llvm::append_range(batch, llvm::concat<Loop>(ms, ns));
  llvm::stable_sort(batch, [&](const Loop &a, const Loop &b) {
    return byContiguity(a) < byContiguity(b);
  });
  batch.append({m, n, k});

  Problem problem;
  problem.precision = op.getPrecision();
  problem.combiner = op.getCombiner();
  problem.sizes = llvm::map_to_vector(batch, [](Loop &l) { return l.size; });
  for (auto [index, tensor] : llvm::enumerate(tensors)) {
    Operand operand{index < output ? layouts[index].buffer : Value(),
                    getElementTypeOrSelf(tensor),
                    {},
                    layouts[index].align};
    for (Loop &loop : batch)
      operand.strides.push_back(loop.strides[index]);
    if (index < terms.size() && terms[index]) {
      operand.terms = getNominal(terms[index]->size);
      operand.termStride = terms[index]->strides[index];
    }
    (index < op.getFactors().size() ? problem.factors
     : index < output               ? problem.inputs
                                    : problem.outputs)
        .push_back(operand);
  }
  if (k.size == 0) {
    problem.factors.clear();
    problem.precision = Precision::Full;
    problem.combiner = Combiner::Add;
    along(problem.sizes, Axis::K) = unit.size;
  }
  if (m.strides[output] == 1)
    problem.transpose();
  return problem;
}

bool Problem::isEmpty() const {
  return llvm::any_of(sizes, [](AffineExpr size) { return size == 0; });
}

std::optional<Axis> Problem::getUnitAxis(const Operand &operand) const {
  for (Axis axis : {Axis::K, Axis::N, Axis::M})
    if (along(operand.strides, axis) == 1)
      return axis;
  return std::nullopt;
}

int64_t Problem::getRowAlignment(const Operand &operand) const {
  std::optional<Axis> unit = getUnitAxis(operand);
  int64_t align = operand.align;
  auto stepBy = [&](AffineExpr stride) {
    align = std::gcd(align, stride.getLargestKnownDivisor() % 16 *
                                getByteWidth(operand.element));
  };
  for (const AffineExpr &stride : operand.strides)
    if (!unit || &stride != &along(operand.strides, *unit))
      stepBy(stride);
  if (operand.terms > 1)
    stepBy(operand.termStride);
  return align;
}

AccessAttr Problem::getAccess(const Operand &operand) const {
  int64_t vector = 1;
  if (std::optional<Axis> unit = getUnitAxis(operand)) {
    vector = getRowAlignment(operand) / getByteWidth(operand.element);
    if (!operand.padded)
      vector = std::gcd(vector, along(sizes, *unit).getLargestKnownDivisor());
  }
  auto strides = llvm::map_to_vector(operand.strides, [](AffineExpr stride) {
    return stride == 0 ? 0 : stride == 1 ? 1 : ShapedType::kDynamic;
  });
  return AccessAttr::get(getContext(), operand.element, strides, vector,
                         operand.terms);
}

bool Problem::fitsIn32Bits() const {
  // A tile may overshoot a size, and a part of K may overshoot K by as much.
  constexpr double kMaxSize = 0x1p29, kMaxOffset = 0x1p31 - 0x1p16;
  double outputs = 1;
  for (auto [loop, size] : llvm::enumerate(sizes)) {
    if (!getConstant(size) || double(*getConstant(size)) > kMaxSize)
      return false;
    outputs *= loop + 1 < sizes.size() ? double(*getConstant(size)) : 1;
  }
  return outputs < kMaxOffset &&
         llvm::all_of(
             getOperands(),
             [&](const Operand &operand) {
               auto reach = [&](int64_t size, AffineExpr stride) {
                 return getConstant(stride)
                            ? std::abs(double(*getConstant(stride))) *
                                  double(size - 1)
                            : kMaxOffset;
               };
               double span = operand.terms > 1
                                 ? reach(operand.terms, operand.termStride)
                                 : 0;
               for (auto [size, stride] : llvm::zip(sizes, operand.strides))
                 span += reach(getNominal(size), stride);
               return span < kMaxOffset;
             });
}

void Problem::transpose() {
  std::swap(along(sizes, Axis::M), along(sizes, Axis::N));
  for (Operand &operand : getOperands())
    std::swap(along(operand.strides, Axis::M), along(operand.strides, Axis::N));
  std::reverse(factors.begin(), factors.end());
}

Problem Problem::repack(unsigned factor, Axis unit) {
  Operand &source = factors[factor];
  AffineExpr zero = getAffineConstantExpr(0, getContext()), one = zero + 1;
  Operand packed{Value(), source.element, Extents(sizes.size(), zero),
                 /*align=*/16, /*padded=*/true};

  // The copy's loops: the factor's own batch loops, its rows, and a row.
  SmallVector<unsigned> loops;
  for (unsigned loop = 0; loop < getBatchRank(); ++loop)
    if (source.strides[loop] != 0)
      loops.push_back(loop);
  Axis rows = unit == Axis::K ? getFreeAxis(factor) : Axis::K;
  for (Axis axis : {rows, unit})
    loops.push_back(getBatchRank() + static_cast<unsigned>(axis));

  // Long rows start on a cache line, so that a tile reads no sector twice.
  int64_t bytes = getByteWidth(source.element);
  int64_t pad = (getNominal(along(sizes, unit)) > 512 ? 128 : 16) / bytes;
  AffineExpr stride = one;
  for (unsigned loop : llvm::reverse(loops)) {
    packed.strides[loop] = stride;
    stride = stride * (loop == loops.back() ? sizes[loop].ceilDiv(pad) * pad
                                            : sizes[loop]);
  }

  auto select = [&](const Extents &perLoop, AffineExpr forK) {
    Extents selected;
    for (unsigned loop : loops)
      selected.push_back(perLoop[loop]);
    selected.push_back(forK);
    return selected;
  };
  Problem copy{select(sizes, one), {}, {source}, {packed}};
  for (Operand &operand : copy.getOperands())
    operand.strides = select(operand.strides, zero);
  if (source.terms > 1) {
    Operand &summed = copy.inputs[0];
    along(copy.sizes, Axis::K) = zero + std::exchange(summed.terms, 1);
    along(summed.strides, Axis::K) = summed.termStride;
    std::swap(copy.factors, copy.inputs);
  }

  // The padding holds no zeros, so readers must still stop at the end of K.
  source = packed;
  source.padded = unit != Axis::K;
  return copy;
}

Problem Problem::split(AffineExpr parts) {
  // The workspace is [parts][batch...][M][N], or [N][M] if the output is so.
  AffineExpr zero = getAffineConstantExpr(0, getContext());
  auto order = llvm::to_vector(llvm::seq<unsigned>(sizes.size() - 1));
  if (getUnitAxis(outputs[0]) == Axis::M)
    std::swap(order.end()[-1], order.end()[-2]);
  Operand workspace{Value(), getSumType(factors[0].element),
                    Extents(sizes.size(), zero)};
  AffineExpr stride = zero + 1;
  for (unsigned loop : llvm::reverse(order)) {
    workspace.strides[loop] = sizes[loop] == 1 ? zero : stride;
    stride = stride * sizes[loop];
  }

  Problem combine{sizes, {workspace}, std::move(inputs), std::move(outputs)};
  combine.combiner = combiner;
  along(combine.sizes, Axis::K) = parts;
  along(combine.factors[0].strides, Axis::K) = stride;
  if (getUnitAxis(combine.outputs[0]) == Axis::M)
    combine.transpose();

  inputs = {};
  outputs = {workspace};
  sizes.insert(sizes.begin(), parts);
  for (Operand &operand : getOperands())
    operand.strides.insert(operand.strides.begin(), zero);
  outputs[0].strides[0] = stride;
  return combine;
}
