//===- ChainBuilder.h - Building a chain from its members -------*- C++ -*-===//

#ifndef BMM_PASSES_FUSE_CHAINBUILDER_H
#define BMM_PASSES_FUSE_CHAINBUILDER_H

#include "passes/fuse/Tracer.h"

namespace mlir::bmm {

/// Products, and all ops that depend on the first, up to the `last`.
struct ChainMembers {
  MatmulOpInterface first, second;
  SmallVector<Operation *> tails;
  Operation *last;
  Members ops;
  /// Their values that other ops read too, each with a reduction that it is a
  /// pointwise function of.
  SmallVector<std::pair<Value, Value>, 2> statistics;
};

/// An op for the last member and the statistics, or else why there is none.
std::variant<Traced, StringRef> buildChain(const ChainMembers &members,
                                           ShapeAnalysis &shapes);

} // namespace mlir::bmm

#endif // BMM_PASSES_FUSE_CHAINBUILDER_H
