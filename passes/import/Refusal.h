//===- Refusal.h - Why an op is left as it is -------------------*- C++ -*-===//

#ifndef BMM_PASSES_IMPORT_REFUSAL_H
#define BMM_PASSES_IMPORT_REFUSAL_H

#include "mlir/IR/Operation.h"

namespace mlir::bmm {

/// The cause for which --convert-linalg-to-bmm has left `op`.
std::string explainRefusal(Operation *op);

} // namespace mlir::bmm

#endif // BMM_PASSES_IMPORT_REFUSAL_H
