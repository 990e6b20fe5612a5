//===- Transcendentals.h - Math functions, in line --------------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_TRANSCENDENTALS_H
#define BMM_PASSES_LOWER_TRANSCENDENTALS_H

#include "passes/lower/Emitter.h"

/// Within 4 ulp. All take f32; exp, log and tanh also f64.
namespace mlir::bmm::precise {
Val exp(Val x);
/// `exp` of what is at most 0. It flushes subnormals.
Val decay(Val x);
Val log(Val x);
Val tanh(Val x);
Val erf(Val x);
/// An absolute error below 3e-7, as the sum itself would have.
Val onePlusErf(Val x);
Val sin(Val x);
Val cos(Val x);
Val pow(Val x, Val y);

/// Of f32, with the GPU's own instructions.
Val expOnGpu(Val x);
Val onePlusExpOnGpu(Val x);
Val tanhOnGpu(Val x);
} // namespace mlir::bmm::precise

/// On a GPU's special-function unit, for f32 values that will be rounded to 16
/// bits. The relative error is below 2^-14 unless one is given.
namespace mlir::bmm::fast {
Val exp(Val x);
Val onePlusExp(Val x);
/// Flushes subnormals.
Val exp2(Val x);
Val tanh(Val x);
/// A relative error of 2^-11: enough for bf16 only. Needs sm_75.
Val roughTanh(Val x);
Val onePlusTanh(Val x);
/// An absolute error below 1e-6.
Val onePlusErf(Val x);
Val divide(Val x, Val y);
/// As exact as IEEE's unless `x` is below 2^-100. Quotients with one `y` share
/// most of the work.
Val divideByShared(Val x, Val y);
Val sqrt(Val x);
Val rsqrt(Val x);
} // namespace mlir::bmm::fast

#endif // BMM_PASSES_LOWER_TRANSCENDENTALS_H
