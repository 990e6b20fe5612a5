//===- Convoys.h - Launches that share a grid -------------------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_CONVOYS_H
#define BMM_LIB_COMPILER_CONVOYS_H

#include "lib/Runtime/Plan.h"

namespace bmmjit {

/// Brings launches of one kernel together that do not depend on each other, as
/// an optimizer has one for each tensor. `rooms` has for each kernel the most
/// launches of a convoy, which is 0 if it can form none.
void formConvoys(Plan &plan, llvm::ArrayRef<int64_t> rooms);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_CONVOYS_H
