//===- Vectors.h - Moving and shuffling a CPU's vectors ---------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_CPU_VECTORS_H
#define BMM_PASSES_LOWER_CPU_VECTORS_H

#include "passes/lower/Unaligned.h"

namespace mlir::bmm::cpu {

/// As LLVM numbers them.
enum class Cache { L2 = 2, L1 = 3 };

/// Asks for the cache line at `address`, which need not be valid.
void prefetch(Val address, Cache into = Cache::L2);

/// Emits no instruction. LLVM would join later loads to earlier ones from the
/// same address, and so need more registers.
void separateLoads(Emitter &e);

/// The lanes that `indices` name, of `a` followed by `b`.
Val permute(Val a, Val b, ArrayRef<int64_t> indices);

/// The same bits as a vector of `element`, which may be of another size.
Val reinterpret(Val vector, Type element);

/// Transposes each square of as many lanes as there are `rows`.
Vals transpose(Vals rows);

/// One vector with the sum of the lanes of each of `vectors`.
Val sumLanes(Vals vectors);

} // namespace mlir::bmm::cpu

#endif // BMM_PASSES_LOWER_CPU_VECTORS_H
