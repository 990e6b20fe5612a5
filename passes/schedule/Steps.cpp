//===- Steps.cpp - The kernels that a schedule stands for -----------------===//

#include "passes/schedule/Steps.h"

#include "passes/families/Families.h"

using namespace mlir;
using namespace mlir::bmm;

/// Widens each element of two repacked f32 factors to four of bf16.
static void splitPrecision(Steps &steps) {
  Problem &main = steps.main;
  Builder builder(main.getContext());
  for (auto [factor, copy] : llvm::zip(main.factors, steps.repacks)) {
    copy->outputs[0].element = builder.getI64Type();
    factor.element = builder.getBF16Type();
    for (AffineExpr &stride : MutableArrayRef(factor.strides).drop_back())
      stride = stride * 4;
  }
  along(main.sizes, Axis::K) = along(main.sizes, Axis::K) * 4;
  main.precision = Precision::Full;
}

Steps::Steps(Problem problem, const Schedule &schedule)
    : main(std::move(problem)) {
  const KernelFamily &family = getFamily(schedule.family);
  for (unsigned factor = 0; factor < main.factors.size(); ++factor)
    if (schedule.repacks(factor))
      repacks[factor] = main.repack(factor, family.getRepackAxis(main, factor));
  splitsPrecision = main.precision == Precision::SplitBF16 &&
                    !main.factors[0].as && !main.factors[1].as &&
                    schedule.repack == Repack::Both &&
                    family.abilities.tensorCores;
  if (splitsPrecision)
    splitPrecision(*this);
  if (schedule.swap) {
    main.transpose();
    std::swap(repacks[0], repacks[1]);
  }
  if (schedule.split > 1) {
    AffineExpr k = along(main.sizes, Axis::K);
    partLength = getPartLength(k, schedule);
    combine = main.split(k.ceilDiv(partLength));
  }
}
