//===- Waits.cpp - Barriers -----------------------------------------------===//

#include "passes/lower/gpu/Barrier.h"
#include "passes/lower/tile/Translator.h"

namespace mlir::bmm::tile {

void Translator::lower(SyncOp op) {
  op.getScope() == Scope::Warp ? gpu.syncWarp() : gpu.syncBlock();
}

void Translator::lower(MeetOp op) {
  int64_t threads = int64_t(op.getWarps()) * kWarpSize;
  if (op.getInPassing())
    NVVM::BarrierArriveOp::create(e, get(op.getNumber()), e.i32(threads));
  else
    gpu.syncGroup(get(op.getNumber()), threads);
}

/// A releasing arrival would fence the whole GPU, which takes 0.3 us. PTX 8.6
/// has the fence for shared memory alone, `sync_restrict`, and ptxas makes the
/// same instructions of this older one. A block's plain fence does not hold the
/// arrival back.
void Translator::lower(ClusterArriveOp op) {
  if (!op.getRelaxed())
    gpu.fenceSharedMemory();
  gpu.arriveAtCluster();
}

void Translator::lower(ClusterAwaitOp) { gpu.awaitCluster(); }

void Translator::lower(AwaitPredecessorOp) { gpu.awaitPredecessor(); }

void Translator::lower(InitBarriersOp op) {
  for (auto [index, arrivals] : llvm::enumerate(op.getArrivals()))
    Barrier{gpu, advance(gpu.shared, op.getOffset() + index * kBarrierBytes)}
        .initialize(arrivals);
  Barrier::publish(gpu);
}

void Translator::lower(BarrierOp op) {
  set(op, advance(gpu.shared, get(op.getOffset())));
}

void Translator::lower(ArriveOp op) {
  Barrier barrier{gpu, get(op.getBarrier())};
  auto arrive = [&] {
    if (op.getBytes())
      barrier.arriveExpecting(op.getBytes());
    else
      (op.getPeers() > 1 ? barrier.inBlock(gpu.lane) : barrier).arrive();
  };
  if (isElected(op))
    return arrive();
  // Each thread holds the phase open until its copies have landed.
  if (op.getCopies()) {
    e.assemble("cp.async.mbarrier.arrive.shared::cta.b64 [$0];", "r,~{memory}",
               barrier.address);
    gpu.syncWarp();
  }
  e.when(gpu.lane < op.getPeers(), arrive);
}

void Translator::lower(AwaitPhaseOp op) {
  Barrier{gpu, get(op.getBarrier())}.await(get(op.getParity()));
}

} // namespace mlir::bmm::tile
