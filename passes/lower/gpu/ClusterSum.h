//===- ClusterSum.h - Split-K through distributed shared memory -*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_GPU_CLUSTERSUM_H
#define BMM_PASSES_LOWER_GPU_CLUSTERSUM_H

#include "passes/lower/Epilogue.h"
#include "passes/lower/gpu/Gpu.h"

namespace mlir::bmm {

/// Adds up the fragments of a cluster's blocks, in the order of their ranks,
/// and runs the epilogue. Each block finishes its own share of the tile.
///
/// It is called by the first `threads` threads of the block; the others must
/// have exited. It overwrites the stages, so nothing may still be reading them.
void finishInCluster(Gpu &gpu, const Fragment &fragment, const Coord &origin,
                     int64_t threads);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_CLUSTERSUM_H
