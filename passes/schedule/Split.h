//===- Split.h - From schedules to ops of one kernel each -------*- C++ -*-===//

#ifndef BMM_PASSES_SCHEDULE_SPLIT_H
#define BMM_PASSES_SCHEDULE_SPLIT_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::bmm {

/// Does the work of `--bmm-split`, if any is left.
LogicalResult splitIntoKernels(ModuleOp module);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_SPLIT_H
