//===- Footprint.h - Ending a region before it takes too much memory ------===//
//
// An eager host frees each tensor after its last reader. A native call holds
// its inputs, its results and its workspace all at once, and the host's ops
// that do not need it have run before it:
//
//     eager    cast1 mm1 cast2 mm2 cast3 mm3        one cast at a time
//     whole    cast1 cast2 cast3 [mm1 mm2 mm3]      all of them
//     cut      cast1 [mm1] cast2 [mm2] cast3 [mm3]  one at a time
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_PARTITION_FOOTPRINT_H
#define BMM_LIB_PARTITION_FOOTPRINT_H

#include "lib/Partition/Graph.h"
#include "llvm/ADT/DenseSet.h"

#include <set>

namespace bmmjit::partition {

/// A node's position is also a time, and names the buffer that it makes.
class Footprint {
public:
  explicit Footprint(const Graph &graph);

  /// Where a region ends that has `members`, and would otherwise go on to
  /// `end`.
  Id findEnd(const std::set<Id> &members, Id end) const;

private:
  /// What a region's ops are likely to fuse to.
  struct Kernels {
    llvm::DenseMap<Id, int64_t> numbers;
    /// The products that may wait for a sibling.
    llvm::DenseSet<Id> waiting;
  };

  bool makesBuffer(Id id) const { return buffers[id] == id; }
  /// Each `sizes` is one set of dynamic sizes that is reckoned with.
  int64_t getBytes(Id id, unsigned sizes) const {
    return makesBuffer(id) ? graph[id].bytes[sizes] : 0;
  }
  Id getLast(Id buffer) const {
    return readers[buffer].empty() ? buffer : readers[buffer].back();
  }

  /// For each buffer, when the last call returns that it was an argument of.
  std::vector<Id> findHeldArguments() const;
  Kernels guessKernels(llvm::ArrayRef<Id> ours) const;
  /// The `cuts` that part no kernel, nor a product from its prologue.
  std::vector<Id> findSeams(llvm::ArrayRef<Id> ours,
                            llvm::ArrayRef<Id> cuts) const;
  /// The peak up to `end`, if those of `ours` before it are one call there.
  int64_t estimate(llvm::ArrayRef<Id> ours, Id end, unsigned sizes) const;
  size_t countFitting(llvm::ArrayRef<Id> ours, llvm::ArrayRef<Id> ends) const;

  const Graph &graph;
  /// For each node: the buffer that it lies in, and those that it reads.
  std::vector<std::optional<Id>> buffers;
  std::vector<std::set<Id>> read;
  std::vector<std::vector<Id>> readers;
  /// Before each time, the bytes that ops have made for ops still to come.
  std::vector<int64_t> passedOn;
  std::array<std::vector<int64_t>, 2> live;
  std::array<int64_t, 2> budgets;
};

} // namespace bmmjit::partition

#endif // BMM_LIB_PARTITION_FOOTPRINT_H
