//===- Refusal.h - Why an op is left as it is -------------------*- C++ -*-===//

#ifndef BMM_PASSES_IMPORT_REFUSAL_H
#define BMM_PASSES_IMPORT_REFUSAL_H

#include "mlir/IR/Operation.h"

namespace mlir::bmm {

/// Reports one of the ops that --convert-linalg-to-bmm has `left`, and why.
LogicalResult refuse(ArrayRef<Operation *> left);

} // namespace mlir::bmm

#endif // BMM_PASSES_IMPORT_REFUSAL_H
