//===- BlockFuser.h - Choosing what to fuse ---------------------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_BLOCKFUSER_H
#define BMM_PASSES_FUSE_BLOCKFUSER_H

#include "passes/fuse/SideProducts.h"

namespace mlir::bmm {

/// Gathers the ops of `block` into groups, and makes each a `bmm.fused`.
void fuseBlock(Block &block, ShapeAnalysis &shapes, SideProducts beside,
               bool remarks);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_BLOCKFUSER_H
