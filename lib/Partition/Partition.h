//===- Partition.h - The parts of a graph that are one call each ----------===//
//
// A region takes each op that we can compile. It closes when an op of the
// host's needs one of its values, and runs just before that op, so the host's
// ops keep their order. Views, fills and copies cost a region nothing: it gets
// its own, and the originals stay for whoever else uses them.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_PARTITION_PARTITION_H
#define BMM_LIB_PARTITION_PARTITION_H

#include "lib/Partition/Graph.h"

namespace bmmjit::partition {

struct Region {
  /// What it runs, in order, and of those the ones that it replaces.
  std::vector<Id> nodes, members;
  std::vector<Id> inputs, outputs;
  /// The node that it runs before, and the host's nodes that go between.
  Id before;
  std::vector<Id> waiting;
};

llvm::json::Value toJSON(const Region &region);

/// In the order in which they run.
std::vector<Region> findRegions(Graph graph);

} // namespace bmmjit::partition

#endif // BMM_LIB_PARTITION_PARTITION_H
