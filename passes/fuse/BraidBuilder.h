//===- BraidBuilder.h - Building a braid from its products ------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_BRAIDBUILDER_H
#define BMM_PASSES_FUSE_BRAIDBUILDER_H

#include "passes/fuse/Tracer.h"

namespace mlir::bmm {

/// An op for `outers` and their epilogues, or else why there is none. `members`
/// has the inner products and what lies between, and gains all that follows.
/// One of them may be a `tap`, which becomes a result if its rows are the
/// braid's.
std::variant<Traced, StringRef> buildBraid(ArrayRef<MatmulOpInterface> outers,
                                           Members &members, Value tap,
                                           ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_BRAIDBUILDER_H
