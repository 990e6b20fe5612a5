//===- Convoys.h - Launches that share a grid -------------------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_CONVOYS_H
#define BMM_LIB_COMPILER_CONVOYS_H

#include "lib/Runtime/Plan.h"

namespace bmmjit {

/// Brings launches together that do not depend on each other: many of one
/// kernel, as an optimizer has one for each tensor, or else a few short ones of
/// any kernels. `rooms` has for each kernel the most launches of a convoy of
/// its own, which is 0 if it can be in none.
void formConvoys(Plan &plan, llvm::ArrayRef<int64_t> rooms);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_CONVOYS_H
