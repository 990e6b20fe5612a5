//===- SharedValues.h - Values that may be read in two kernels --*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_SHAREDVALUES_H
#define BMM_PASSES_FUSE_SHAREDVALUES_H

#include "mlir/IR/Operation.h"

namespace mlir::bmm {

/// Has a scalar of 16 bits rounded to those, wherever it is fused.
void keepRounding(Value scalar);

/// An op with sibling products, or with a product and a reduction, may become
/// several kernels. None of them can tell whether a reader in another sees a
/// 16-bit value rounded. So each one with several readers is rounded here, by a
/// cast that must be kept.
void roundSharedValues(Operation *root);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_SHAREDVALUES_H
