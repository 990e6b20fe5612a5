//===- MLIR.h - The dialect and passes, for MLIR projects -------*- C++ -*-===//
//
// Link BMM::MLIR. The ops and the create...Pass functions are in mlir::bmm;
// bmmjit::registerDialects and bmmjit::registerPasses set up a tool. Like
// MLIR's own C++ API, this one may change with any release.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_MLIR_H
#define BMM_MLIR_H

#include "dialect/Ops.h"
#include "lib/Compiler/Pipeline.h"
#include "passes/Passes.h"

#endif // BMM_MLIR_H
