//===- Bufferize.h - What is written in place -------------------*- C++ -*-===//

#ifndef BMM_PASSES_BUFFERIZE_BUFFERIZE_H
#define BMM_PASSES_BUFFERIZE_BUFFERIZE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::bmm {

/// Gives each result that has a destination a `bmm.place`, after which no
/// reshape or insert moves data, and results are buffers of their own.
LogicalResult bufferize(func::FuncOp function);

} // namespace mlir::bmm

#endif // BMM_PASSES_BUFFERIZE_BUFFERIZE_H
