//===- Chains.h - What a region with products means -------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_CHAINS_H
#define BMM_LIB_REFERENCE_CHAINS_H

#include "lib/Reference/Scalars.h"

namespace bmmjit::reference {

/// What the region of the chain `op` yields. All tensors have a dimension for
/// each of the `loops`, which has size 1 if they do not change along it. A
/// table has its indexed dimension before those.
std::vector<Tensor> interpretChain(mlir::bmm::FusedOp op,
                                   std::vector<Tensor> arguments,
                                   llvm::ArrayRef<int64_t> loops);

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_CHAINS_H
