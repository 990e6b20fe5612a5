//===- Vectors.h - Moving and shuffling a CPU's vectors ---------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_CPU_VECTORS_H
#define BMM_PASSES_LOWER_CPU_VECTORS_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm::cpu {

/// No function here needs alignment, and only these read arguments. So one may
/// lie at any address, as a weight does that is mapped from a file.
Val loadScalar(Val address, Type element);
Val loadVector(Val address, Type element, int64_t width);
void storeVector(Val address, Val vector);

/// True in the first `count` lanes. `count` may lie outside 0 to `width`.
Val getMask(Val count, int64_t width);

/// Both touch only the first `count` elements, of which there is at least one,
/// or all if it is null. The other lanes are loaded as zero.
Val loadFirst(const Target &target, Val address, Type element, int64_t width,
              Val count);
void storeFirst(const Target &target, Val address, Val vector, Val count);

/// Asks for the cache line at `address`, which need not be valid.
void prefetch(Val address);

/// The lanes that `indices` name, of `a` followed by `b`.
Val permute(Val a, Val b, ArrayRef<int64_t> indices);

/// The same bits as a vector of `element`, which may be of another size.
Val reinterpret(Val vector, Type element);

/// Transposes as many vectors as each has lanes.
Vals transpose(Vals rows);

/// One vector with the sum of the lanes of each of `vectors`.
Val sumLanes(Vals vectors);

} // namespace mlir::bmm::cpu

#endif // BMM_PASSES_LOWER_CPU_VECTORS_H
