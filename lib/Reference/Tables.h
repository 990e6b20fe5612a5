//===- Tables.h - What lookups and updates mean -----------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_TABLES_H
#define BMM_LIB_REFERENCE_TABLES_H

#include "dialect/Ops.h"
#include "lib/Reference/Tensor.h"

namespace bmmjit::reference {

/// `op` is a `bmm.lookup`, or an op that updates. Its indices and elements have
/// `shape`. Its table has the indexed dimensions, and then for each of `shape`
/// one of that size or of size 1. Reports an index that is out of range.
std::optional<Tensor> interpretTableOp(mlir::Operation *op,
                                       llvm::ArrayRef<Tensor> operands,
                                       llvm::ArrayRef<int64_t> shape);

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_TABLES_H
