//===- Unaligned.h - Loads and stores at any address, under masks ---------===//

#ifndef BMM_PASSES_LOWER_UNALIGNED_H
#define BMM_PASSES_LOWER_UNALIGNED_H

#include "passes/lower/Loops.h"

namespace mlir::bmm {

/// No function here needs alignment, and on a CPU only these read arguments. So
/// one may lie at any address, as a weight does that is mapped from a file.
Val loadScalar(Val address, Type element);
Val loadVector(Val address, Type element, int64_t width);
void storeVector(Val address, Val vector);

/// True in the first `count` lanes. `count` may lie outside 0 to `width`.
Val getMask(Val count, int64_t width);

/// Both touch only the first `count` elements, of which there is at least one,
/// or all if it is null. The other lanes are loaded as zero.
Val loadFirst(Val address, Type element, int64_t width, Val count);
void storeFirst(Val address, Val vector, Val count);
/// Where a mask is likely to be needed.
Val loadMasked(Val address, Type element, int64_t width, Val count);

/// For each of `indices`, which are i32, that one of the `count` elements of
/// `table`.
Val loadEach(const Target &target, Val table, Type element, int64_t count,
             Val indices);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_UNALIGNED_H
