//===- Settled.h - The factor that is there ahead of time -------*- C++ -*-===//

#ifndef BMM_PASSES_ANALYSIS_SETTLED_H
#define BMM_PASSES_ANALYSIS_SETTLED_H

#include "passes/analysis/Problem.h"

namespace mlir::bmm {

/// The op whose result `tensor` is a view of, if it is not a library's.
FusedOp findWriter(Value tensor);

/// The factor of a product that lies in arguments which the function leaves as
/// they are, if the other has a writer. Once that writer has seen the end of
/// all work before the call, nothing can change this one.
std::optional<unsigned> findSettledFactor(const Problem &problem,
                                          ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_ANALYSIS_SETTLED_H
