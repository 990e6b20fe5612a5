//===- Families.h - The one list of families --------------------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_FAMILIES_H
#define BMM_PASSES_FAMILIES_FAMILIES_H

#include "passes/families/Family.h"

namespace mlir::bmm {

// Of candidates that are rated alike, that of the earlier family is taken.
// clang-format off
#define BMM_FAMILIES(X) \
  X(Cublas) X(Wgmma) X(Mma) X(Simt) X(Stream) X(Cpu) X(Row) X(Scatter) \
  X(WgmmaChain) X(MmaChain) X(CpuChain) X(WgmmaBraid) X(MmaBraid)
// clang-format on

#define BMM_DECLARE(Name) const KernelFamily &get##Name##Family();
BMM_FAMILIES(BMM_DECLARE)
#undef BMM_DECLARE

#define BMM_NAME(Name) Family::Name,
constexpr Family kFamilies[] = {BMM_FAMILIES(BMM_NAME)};
#undef BMM_NAME

inline const KernelFamily &getFamily(Family family) {
  switch (family) {
#define BMM_CASE(Name)                                                         \
  case Family::Name:                                                           \
    return get##Name##Family();
    BMM_FAMILIES(BMM_CASE)
#undef BMM_CASE
  }
  llvm_unreachable("unknown family");
}

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_FAMILIES_H
