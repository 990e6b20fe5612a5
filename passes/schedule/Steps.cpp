//===- Steps.cpp - The kernels that a schedule stands for -----------------===//

#include "passes/schedule/Steps.h"

using namespace mlir;
using namespace mlir::bmm;

Steps::Steps(Problem problem, const Schedule &schedule)
    : main(std::move(problem)) {
  for (unsigned factor = 0; factor < main.factors.size(); ++factor) {
    if (!schedule.repacks(factor))
      continue;
    // Tensor cores read 16-bit tiles in either order, so the copy need not
    // transpose. Everything else wants K contiguous.
    const Problem::Operand &source = main.factors[factor];
    bool keepsOrder = schedule.family != Family::Stream &&
                      isHalf(source.element) &&
                      main.getUnitAxis(source) == getFreeAxis(factor);
    repacks[factor] =
        main.repack(factor, keepsOrder ? getFreeAxis(factor) : Axis::K);
  }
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
