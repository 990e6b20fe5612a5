#ifndef BMM_DIALECT_TILE_OPS_TD
#define BMM_DIALECT_TILE_OPS_TD

include "dialect/tile/ComputeOps.td"
include "dialect/tile/KernelOps.td"
include "dialect/tile/MemoryOps.td"
include "dialect/tile/SyncOps.td"

#endif // BMM_DIALECT_TILE_OPS_TD
