//===- HeadStarts.h - Which kernels load before they wait -------*- C++ -*-===//

#ifndef BMM_PASSES_OUTLINE_HEADSTARTS_H
#define BMM_PASSES_OUTLINE_HEADSTARTS_H

#include "passes/analysis/Shapes.h"

namespace mlir::bmm {

/// For each op, the attributes of dialect/HeadStart.h that its kernel gets. A
/// kernel with a settled factor depends on a fence, which keeps it behind
/// whatever wrote that factor before the call.
DenseMap<Operation *, NamedAttrList> planHeadStarts(func::FuncOp function,
                                                    ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_OUTLINE_HEADSTARTS_H
