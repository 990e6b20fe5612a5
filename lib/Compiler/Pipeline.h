//===- Pipeline.h - The order of the passes ---------------------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_PIPELINE_H
#define BMM_LIB_COMPILER_PIPELINE_H

#include "mlir/Pass/PassManager.h"

namespace bmmjit {

/// The dialects that input may use, and all that the passes produce.
void registerDialects(mlir::DialectRegistry &registry);

/// Our passes, the upstream ones that go with them, and `bmm-pipeline`.
void registerPasses();

/// From the graph level to the fused level.
void addFusionPasses(mlir::OpPassManager &pm);

/// From a lowered kernel to the llvm and nvvm dialects alone.
void addConversionPasses(mlir::OpPassManager &pm);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_PIPELINE_H
