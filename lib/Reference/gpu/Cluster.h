//===- Cluster.h - What the warps of a cluster share ------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_GPU_CLUSTER_H
#define BMM_LIB_REFERENCE_GPU_CLUSTER_H

#include "dialect/tile/Ops.h"
#include "lib/Reference/gpu/GlobalMemory.h"
#include "lib/Reference/gpu/Order.h"
#include "llvm/ADT/BitVector.h"
#include <map>

namespace bmmjit::reference {

using namespace mlir;
using namespace mlir::bmm::tile;

/// A read or a write of shared memory.
struct Access {
  Operation *op;
  /// Who made it: a warp's number, and its block's rank.
  int64_t warp, rank;
  Stamp stamp;
  bool writes;
  /// Bit 0 stands for the byte `start`.
  int64_t start;
  llvm::BitVector bytes;
};

struct ThreadBlock {
  std::vector<char> shared;
  /// Those that some warp may not yet know to be over.
  std::vector<Access> accesses;
  /// That of the whole block is number 0.
  std::map<int64_t, Barrier> numbered;
  /// By their place in shared memory.
  std::map<int64_t, Barrier> inMemory;
  /// The warps that are left, and all that the others knew.
  int64_t warps;
  Clock atExit;
};

class Cluster {
public:
  Cluster(KernelOp kernel, GlobalMemory &memory, int64_t number);

  size_t addAgent() { return agents++; }

  /// Checks an access to the block `rank` against all earlier ones, of which
  /// its maker knows those in `known`.
  void record(int64_t rank, Access access, const Clock &known);
  /// Checks that nobody can still need the block's memory.
  void checkExit(int64_t rank);
  void forget(function_ref<bool(Stamp)> isKnownToAll);

  KernelOp kernel;
  GlobalMemory &memory;
  int64_t number;
  std::vector<ThreadBlock> blocks;
  Barrier barrier;

private:
  size_t agents = 1;
};

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_GPU_CLUSTER_H
