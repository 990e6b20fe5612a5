//===- ChainBuilder.h - Building a chain from its members -------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_CHAINBUILDER_H
#define BMM_PASSES_FUSE_CHAINBUILDER_H

#include "passes/analysis/Shapes.h"

#include <variant>

namespace mlir::bmm {

/// Products, and all ops that depend on the first, up to the `last`.
struct ChainMembers {
  MatmulOpInterface first, second;
  SmallVector<Operation *> tails;
  Operation *last;
  llvm::SetVector<Operation *> ops;
};

/// Puts before the last member one op that computes its result, up to a
/// reshape. Or else it says why there is none.
std::variant<FusedOp, StringRef> buildChain(const ChainMembers &members,
                                            ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_CHAINBUILDER_H
