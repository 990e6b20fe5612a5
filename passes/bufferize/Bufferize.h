//===- Bufferize.h - What is written in place -------------------*- C++ -*-===//

#ifndef BMM_PASSES_BUFFERIZE_BUFFERIZE_H
#define BMM_PASSES_BUFFERIZE_BUFFERIZE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::bmm {

/// Gives each result that has a destination a `bmm.place`, after which no
/// reshape or insert moves data, and results are buffers of their own.
LogicalResult bufferize(func::FuncOp function);

/// Has each row op write a large result over a temporary that it alone reads.
/// It comes last, once no op will be taken apart.
LogicalResult overwriteInputs(func::FuncOp function);

} // namespace mlir::bmm

#endif // BMM_PASSES_BUFFERIZE_BUFFERIZE_H
