//===- SplitPrecision.h - f32 products on bf16 tensor cores -----*- C++ -*-===//
//
// Under precision<split_bf16> an element x is h + l, where h is x rounded to
// bf16 and l is the rest, rounded to bf16. A repack writes four values for it,
// so that a plain bf16 product of four times the depth has all cross terms:
//
//     lhs   h  f  l  l
//     rhs   h  l  f  l
//
// f is h. Where x is not finite, f and l are 0, and so never meet an infinity.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_SCHEDULE_SPLITPRECISION_H
#define BMM_PASSES_SCHEDULE_SPLITPRECISION_H

#include "mlir/IR/Builders.h"

namespace mlir::bmm {

constexpr int64_t kSplitValues = 4;

/// Value number `which`, an i64, for the f32 `x` of factor 0 (lhs) or 1 (rhs).
Value splitIntoBF16(ImplicitLocOpBuilder &builder, Value x, unsigned factor,
                    Value which);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_SPLITPRECISION_H
