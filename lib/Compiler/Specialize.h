//===- Specialize.h - Fitting a function to a call --------------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_SPECIALIZE_H
#define BMM_LIB_COMPILER_SPECIALIZE_H

#include "lib/Compiler/SizeClass.h"
#include "lib/Compiler/Unit.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace bmmjit {

/// Gives `function` the sizes, strides and alignment of `arguments` or, if
/// there are `classes`, of all that are like them. Arguments past its own
/// become those that its results are written over. Any that is written
/// `overlaps` others.
llvm::Error specialize(Unit &unit, mlir::func::FuncOp function,
                       Arguments arguments, bool overlaps = false,
                       llvm::ArrayRef<SizeClass> classes = {});

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_SPECIALIZE_H
