//===- Passes.h - The passes of bmm-jit -------------------------*- C++ -*-===//

#ifndef BMM_PASSES_PASSES_H
#define BMM_PASSES_PASSES_H

#include "dialect/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::bmm {

#define GEN_PASS_DECL
#include "passes/Passes.h.inc"

#define GEN_PASS_REGISTRATION
#include "passes/Passes.h.inc"

} // namespace mlir::bmm

#endif // BMM_PASSES_PASSES_H
