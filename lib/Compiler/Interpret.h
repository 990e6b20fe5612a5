//===- Interpret.h - Plans that need no GPU ---------------------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_INTERPRET_H
#define BMM_LIB_COMPILER_INTERPRET_H

#include "lib/Compiler/PlanBuilder.h"

namespace bmmjit {

/// The plan whose launches the interpreter runs. Families that have tiles are
/// lowered to those, and the others run as their `bmm.kernel`.
llvm::Expected<Plan> finishInterpretedPlan(llvm::Expected<DraftPlan> draft);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_INTERPRET_H
