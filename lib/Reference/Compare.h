//===- Compare.h - Whether a result agrees with the reference ---*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_COMPARE_H
#define BMM_LIB_REFERENCE_COMPARE_H

#include "lib/Reference/Tensor.h"

namespace bmmjit::reference {

/// The relative error that the least precise float type under `root` allows: an
/// ulp of a 16-bit type or of TF32, and what long sums lose in a wider one.
double getTolerance(mlir::Operation *root);

struct Comparison {
  /// |actual - expected| / |expected|, over the finite elements.
  double error = 0;
  /// What is wrong; empty if the two agree.
  std::string complaint;
};

/// Floats agree if the error is within `tolerance`, no element is off by more
/// than 4 tolerances of its own size plus the tensor's RMS, and NaN and
/// infinities match. Integers must be equal.
Comparison compare(const Tensor &actual, const Tensor &expected,
                   double tolerance);

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_COMPARE_H
