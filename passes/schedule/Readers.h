//===- Readers.h - Products of one row that join their readers --*- C++ -*-===//
//
// An epilogue sees one column of its product, and writes it where a map says.
// A rotary embedding pairs two columns, and a cache is written where data say.
// But with one row, any columns of the weights cost the same. So the product
// moves into its reader, with a sibling for each column that is read at once:
//
//     q = x * W                       q0[h, i] = x * W[64 h + i]
//     y[h, t, i] = f(q[64 h + i],     q1[h, i] = x * W[64 h + 32 + i]
//                    q[64 h + 32 + i],
//                    q[64 h + 32 t + i])
//                                     y[h, t, i] = f(q0, q1, t ? q1 : q0)
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_SCHEDULE_READERS_H
#define BMM_PASSES_SCHEDULE_READERS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/analysis/Target.h"

namespace mlir::bmm {

/// Does that where the model rates it faster, and schedules the new ops.
LogicalResult joinReaders(func::FuncOp function, const Target &target);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_READERS_H
