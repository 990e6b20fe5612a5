//===- Problem.cpp - A fused op as sizes and strides ----------------------===//

#include "passes/analysis/Problem.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

Extents Problem::getSizes(const Operand &operand) const {
  Extents own = sizes;
  for (auto [axis, length] :
       {std::pair(Axis::N, operand.ownN), {Axis::K, operand.ownK}})
    if (length)
      along(own, axis) = getAffineConstantExpr(length, getContext());
  RemapAttr remap = getRemap(operand);
  for (const Digit &digit : operand.digits)
    own[digit.loop] = getAffineConstantExpr(
        remap.getDigits(digit.loop).getExtent(getNominal(sizes[digit.loop])),
        getContext());
  return own;
}

RemapAttr Problem::getRemap(const Operand &operand) const {
  if (operand.digits.empty())
    return {};
  // No kernel takes a longer run, so they share their code beyond this.
  int64_t run = 64;
  SmallVector<AffineExpr> indices;
  for (unsigned loop : llvm::seq(sizes.size())) {
    Digits own;
    llvm::copy_if(operand.digits, std::back_inserter(own),
                  [&](const Digit &digit) { return digit.loop == loop; });
    while (!own.empty() &&
           (!sizes[loop].isMultipleOf(run) || !own.isAdditiveOver(run)))
      run /= 2;
    indices.push_back(own.empty() ? getAffineDimExpr(loop, getContext())
                                  : own.build(getContext()));
  }
  return RemapAttr::get(getContext(),
                        AffineMapAttr::get(AffineMap::get(
                            sizes.size(), 0, indices, getContext())),
                        run);
}

bool Problem::isEmpty() const {
  return llvm::any_of(ArrayRef(sizes).drop_back(chain.has_value()),
                      [](AffineExpr size) { return size == 0; });
}

std::optional<Axis> Problem::getUnitAxis(const Operand &operand) const {
  for (Axis axis : {Axis::K, Axis::N, Axis::M})
    if (along(operand.strides, axis) == 1)
      return axis;
  return std::nullopt;
}

bool Problem::hasLines(const Operand &operand, Axis inner, Axis outer) const {
  int64_t length = getNominal(along(sizes, inner));
  int64_t pitch = getNominal(along(operand.strides, outer));
  return (length == 1 || along(operand.strides, inner) == 1) &&
         (along(sizes, outer) == 1 ||
          (pitch >= length && llvm::isInt<32>(pitch))) &&
         llvm::all_of(operand.strides, [](AffineExpr stride) {
           return getNominal(stride) >= 0;
         });
}

int64_t Problem::getRowAlignment(const Operand &operand) const {
  std::optional<Axis> unit = getUnitAxis(operand);
  // A group may start anywhere.
  if (unit && unit == cut)
    return getByteWidth(operand.element);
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
  llvm::for_each(operand.tableStrides, stepBy);
  return align;
}

/// A tensor map has up to five dimensions: a contiguous one, and others whose
/// strides are positive multiples of 16 bytes, below 2^40.
bool Problem::isTensorMappable(const Operand &operand, Axis rows,
                               Axis columns) const {
  Extents own = getSizes(operand);
  auto isRepeated = [&](Axis axis) {
    return along(operand.strides, axis) == 0 && along(own, axis) != 1;
  };
  return !operand.start && !operand.isTable() && getUnitAxis(operand) &&
         getRowAlignment(operand) == 16 && !isRepeated(rows) &&
         !isRepeated(columns) &&
         llvm::count_if(ArrayRef(operand.strides).drop_back(3),
                        [](AffineExpr stride) { return stride != 0; }) <= 3 &&
         llvm::all_of(operand.strides,
                      [](AffineExpr stride) {
                        return llvm::isUInt<37>(getNominal(stride));
                      }) &&
         llvm::all_of(own, [](AffineExpr size) {
           return llvm::isUInt<30>(getNominal(size));
         });
}

int64_t Problem::getSkew() const {
  // In shorter rows, most warps would have a ragged end to store.
  constexpr int64_t kLongRow = 512;
  if (!rowwise || within ||
      llvm::any_of(outputs,
                   [](const Operand &output) { return bool(output.fold); }) ||
      getConstant(along(sizes, Axis::N)).value_or(0) < kLongRow ||
      llvm::any_of(inputs, [](const Operand &input) {
        return input.start || input.isTable();
      }))
    return 1;
  SmallVector<Operand, 4> rows;
  llvm::copy_if(getOperands(), std::back_inserter(rows),
                [](const Operand &operand) {
                  return along(operand.strides, Axis::N) != 0;
                });
  int64_t skew = 8, vector = 1;
  for (const Operand &row : rows) {
    skew = std::min(skew, 16 / getByteWidth(row.element));
    vector = std::max(vector, getAccess(row).getVector());
  }
  auto isAlike = [&](const Operand &row) {
    return along(row.strides, Axis::N) == 1 &&
           row.align % (skew * getByteWidth(row.element)) == 0 &&
           llvm::equal(row.strides, rows[0].strides,
                       [&](AffineExpr own, AffineExpr first) {
                         return (own - first).isMultipleOf(skew);
                       });
  };
  return skew >= 4 * vector && llvm::all_of(rows, isAlike) ? skew : 1;
}

AccessAttr Problem::getAccess(const Operand &operand) const {
  // Kernels for fewer groups would be no faster.
  constexpr int64_t kFewGroups = 16;
  int64_t vector = 1;
  if (std::optional<Axis> unit = getUnitAxis(operand)) {
    vector = getRowAlignment(operand) / getByteWidth(operand.element);
    if (!operand.padded)
      vector = std::gcd(
          vector, along(getSizes(operand), *unit).getLargestKnownDivisor());
  }
  auto strides = llvm::map_to_vector(operand.strides, [](AffineExpr stride) {
    return stride == 0 ? 0 : stride == 1 ? 1 : ShapedType::kDynamic;
  });
  // The family later takes the mark from those that it moves in another way.
  bool mapped = false;
  for (auto [number, input] : llvm::enumerate(inputs))
    if (chain && &input == &operand) {
      auto [rows, columns] = getChainAxes(chain->factors, number);
      if (chain->braid && llvm::is_contained(chain->braid->queries, number))
        rows = Axis::M;
      mapped = isTensorMappable(operand, rows, columns);
    }
  GroupsAttr groups;
  if (cut && &operand == &modifiers.back())
    groups = GroupsAttr::get(
        getContext(), 1 + int64_t(*cut),
        std::clamp<int64_t>(int64_t(llvm::PowerOf2Ceil(getNominal(sizes[0]))),
                            kFewGroups, kMaxGroups));
  return AccessAttr::get(getContext(), operand.element, strides, vector,
                         operand.terms, std::ssize(operand.siblings),
                         operand.as, operand.fold, mapped, bool(operand.start),
                         std::ssize(operand.tableSizes), operand.ownN,
                         operand.ownK, groups, getRemap(operand));
}

bool Problem::fitsIn32Bits() const {
  // A tile may overshoot a size, and a part of K may overshoot K by as much.
  constexpr double kMaxSize = 0x1p29, kMaxOffset = 0x1p31 - 0x1p16;
  auto most = [&](AffineExpr extent) {
    std::optional<int64_t> bound = getBound(extent);
    return bound ? double(*bound) : kMaxOffset;
  };
  double outputs = 1;
  for (auto [loop, size] : llvm::enumerate(sizes)) {
    if (most(size) > kMaxSize)
      return false;
    bool repeats = loop == 0 && cut && cut != Axis::K;
    outputs *= loop + 1 < sizes.size() && !repeats ? most(size) : 1;
  }
  return outputs < kMaxOffset &&
         llvm::all_of(
             getOperands(),
             [&](const Operand &operand) {
               double span = operand.terms > 1 ? double(operand.terms - 1) *
                                                     most(operand.termStride)
                                               : 0;
               for (auto [size, stride] :
                    llvm::zip(getSizes(operand), operand.strides))
                 span += (most(size) - 1) * most(stride);
               for (auto [size, stride] :
                    llvm::zip(operand.tableSizes, operand.tableStrides))
                 span += most(size) * std::max(most(stride), 1.0);
               return span < kMaxOffset;
             });
}

void Problem::transpose() {
  std::swap(along(sizes, Axis::M), along(sizes, Axis::N));
  std::swap(along(loops, Axis::M), along(loops, Axis::N));
  bool scalar = along(sizes, Axis::M) == 1 && along(sizes, Axis::N) == 1;
  for (Operand &operand : getOperands()) {
    std::swap(along(operand.strides, Axis::M), along(operand.strides, Axis::N));
    for (Digit &digit : operand.digits)
      if (unsigned m = getBatchRank(); digit.loop == m || digit.loop == m + 1)
        digit.loop = 2 * m + 1 - digit.loop;
    if (FoldAttr fold = operand.fold;
        fold && !scalar &&
        llvm::count(operand.strides, 0) < std::ssize(operand.strides))
      operand.fold = FoldAttr::get(getContext(), fold.getBy(), !fold.getRows());
  }
  if (cut && cut != Axis::K)
    cut = cut == Axis::M ? Axis::N : Axis::M;
  swapped ^= factors.size() == 2;
  std::reverse(factors.begin(), factors.end());
}

Updates::Updates(UpdateOp op, size_t inputs,
                 function_ref<ArrayRef<int64_t>(unsigned)> getStrides)
    : adds(op.getAdd()), afresh(op.getAfreshAttr()) {
  size_t sums = op->getBlock()->getNumArguments() - inputs;
  ofRows = areUniform(op.getIndices(), [&](unsigned argument) {
    return argument < sums || along(getStrides(argument - sums), Axis::N) != 0;
  });
  ofList = areUniform(op.getIndices(), [&](unsigned argument) {
    return argument < sums || llvm::any_of(
                                  getStrides(argument - sums).drop_back(),
                                  [](int64_t stride) { return stride != 0; });
  });
}
