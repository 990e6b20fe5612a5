//===- Fields.h - Choices among the bit fields of one word ------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_FIELDS_H
#define BMM_PASSES_FUSE_FIELDS_H

#include "dialect/Ops.h"

namespace mlir::bmm {

/// Turns each choice among three or more like fields of one word, as a stack of
/// its codes is, into one shift by a chosen distance. That choice does not
/// depend on the word, and so is made once for many.
void joinFields(Block &scalars);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_FIELDS_H
