//===- Pack.h - Copying a block of a factor to scratch memory ---*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CPU_PACK_H
#define BMM_PASSES_FAMILIES_CPU_PACK_H

#include "passes/families/cpu/Cpu.h"

namespace mlir::bmm::cpu {

/// The address of a word, from its place along the factor's free axis and its
/// number along K.
using Placement = function_ref<Val(Val free, Val word)>;

/// Copies `extent` x `depth` elements of a factor from `origin`, as vectors of
/// words along `axis`, which is K or the free axis. It widens, pairs and
/// transposes on the way, and may fill up to a whole vector along both axes.
void pack(const Share &share, unsigned factor, const Coord &origin, Val extent,
          Val depth, Axis axis, Placement place);

} // namespace mlir::bmm::cpu

#endif // BMM_PASSES_FAMILIES_CPU_PACK_H
