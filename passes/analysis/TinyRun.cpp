//===- TinyRun.cpp - Products that are runs of tiny matrices --------------===//

#include "passes/analysis/TinyRun.h"

using namespace mlir;
using namespace mlir::bmm;

static bool isTinySize(int64_t size) { return size > 0 && size <= kTinySize; }

TinyRun::TinyRun(ArrayRef<int64_t> loopSizes)
    : byRows(!isTinySize(along(loopSizes, Axis::M))),
      loop(int(loopSizes.size()) - (byRows ? 3 : 4)), sizes(select(loopSizes)) {
  sizes[1] = byRows ? 1 : sizes[1];
}

TinyRun::Nest TinyRun::select(ArrayRef<int64_t> strides) const {
  return {loop < 0 ? 0 : strides[loop], byRows ? 0 : along(strides, Axis::M),
          along(strides, Axis::N), along(strides, Axis::K)};
}

int64_t TinyRun::getSpan(const Nest &strides) const {
  int64_t span = 1;
  for (int i : {1, 2, 3})
    span += (sizes[i] - 1) * strides[i];
  return span;
}

static bool isTiny(ArrayRef<int64_t> sizes,
                   ArrayRef<SmallVector<int64_t>> factors) {
  TinyRun run(sizes);
  if (factors.size() != 2 || run.loop < 0 ||
      !llvm::all_of(llvm::drop_begin(run.sizes), isTinySize))
    return false;
  return llvm::all_of(llvm::seq(2), [&](int factor) {
    TinyRun::Nest strides = run.select(factors[factor]);
    int64_t room =
        std::min(4 * run.sizes[1 + factor] * run.sizes[3], kTinyStride);
    return llvm::all_of(
               strides,
               [&](int64_t stride) { return stride >= 0 && stride <= room; }) &&
           run.getSpan(strides) <= room;
  });
}

static SmallVector<int64_t> resolve(ArrayRef<AffineExpr> extents) {
  return llvm::map_to_vector(
      extents, [](AffineExpr e) { return getConstant(e).value_or(-1); });
}

TinyRun::TinyRun(const Problem &problem) : TinyRun(resolve(problem.sizes)) {}

bool bmm::isTinyBatch(const Problem &problem) {
  SmallVector<SmallVector<int64_t>> factors;
  for (const Problem::Operand &factor : problem.factors)
    factors.push_back(resolve(factor.strides));
  return !problem.partLength && !problem.cut &&
         isTiny(resolve(problem.sizes), factors);
}

bool bmm::isTinyBatch(KernelOp kernel) {
  SmallVector<SmallVector<int64_t>> factors;
  for (auto factor : kernel.getFactors().getAsRange<AccessAttr>())
    factors.emplace_back(factor.getStrides());
  return !kernel.getPartial() && !kernel.getGroups() &&
         isTiny(kernel.getSizes(), factors);
}
