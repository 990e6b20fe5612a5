//===- Waits.cpp - Barriers -----------------------------------------------===//

#include "lib/Reference/gpu/Warp.h"

namespace bmmjit::reference {

using bmm::kBarrierBytes;

void Warp::converge() {
  known.learn(now());
  known.learn(landed);
}

//===----------------------------------------------------------------------===//
// Barriers of threads
//===----------------------------------------------------------------------===//

bool Warp::meet(Barrier &barrier, bool waits) {
  if (!meeting) {
    converge();
    meeting = barrier.phase;
    barrier.arrive(known);
  }
  if (waits && meeting == barrier.phase)
    return false;
  if (waits)
    known.learn(barrier.released);
  meeting.reset();
  return true;
}

bool Warp::execute(SyncOp op) {
  if (op.getScope() == Scope::Block)
    return meet(getBlock().numbered[0], /*waits=*/true);
  converge();
  return true;
}

bool Warp::execute(MeetOp op) {
  int64_t which = get(op.getNumber()), warps = int64_t(op.getWarps());
  auto [entry, isNew] = getBlock().numbered.try_emplace(which);
  Barrier &barrier = entry->second;
  if (isNew)
    barrier.agent = cluster.addAgent();
  if (which < 1 || which > 15)
    fault(op) << "names barrier " << which;
  if (!meeting && std::exchange(barrier.members, warps) != warps &&
      barrier.arrived)
    fault(op) << "counts other warps than those that wait at its barrier";
  return meet(barrier, !op.getInPassing());
}

void Warp::execute(ClusterArriveOp op) {
  if (std::exchange(clusterPhase, cluster.barrier.phase))
    fault(op) << "comes again before a tile.cluster_await";
  converge();
  Clock relaxed;
  relaxed.learn(signals.getLast());
  cluster.barrier.arrive(op.getRelaxed() ? relaxed : known);
}

bool Warp::execute(ClusterAwaitOp) {
  if (!clusterPhase || clusterPhase == cluster.barrier.phase)
    return false;
  known.learn(cluster.barrier.released);
  clusterPhase.reset();
  return true;
}

void Warp::execute(AwaitPredecessorOp) { awaitedPredecessor = true; }

//===----------------------------------------------------------------------===//
// Barriers in memory
//===----------------------------------------------------------------------===//

void Warp::execute(InitBarriersOp op) {
  auto start = int64_t(op.getOffset());
  for (auto [index, arrivals] : llvm::enumerate(op.getArrivals()))
    getBlock().inMemory[start + int64_t(index) * kBarrierBytes] = {
        cluster.addAgent(), arrivals};
  llvm::BitVector bytes(op.getArrivals().size() * kBarrierBytes, true);
  if (start + bytes.size() > cluster.memory.launch.sharedBytes)
    fault(op) << "reaches past the launch's shared memory";
  cluster.record(
      rank, {op, number, rank, signals.issue(), true, start, std::move(bytes)},
      known);
  known.learn(signals.getLast());
}

void Warp::execute(BarrierOp op) { set(op, get(op.getOffset())); }

/// Each use counts as a read, which must follow the barrier's making.
Barrier *Warp::findBarrier(Operation *op, int64_t block, Value offset) {
  auto found = cluster.blocks[block].inMemory.find(get(offset));
  if (found == cluster.blocks[block].inMemory.end()) {
    fault(op) << "may come before its barrier is made";
    return nullptr;
  }
  cluster.record(
      block,
      {op, number, rank,
       isa<TmaLoadOp>(op) ? found->second.getStamp() : signals.issue(), false,
       get(offset), llvm::BitVector(kBarrierBytes, true)},
      known);
  known.learn(signals.getLast());
  return &found->second;
}

void Warp::execute(ArriveOp op) {
  if (op.getCopies())
    converge();
  auto peers = int64_t(op.getPeers());
  for (int64_t peer = 0; peer < peers; ++peer) {
    Barrier *barrier =
        findBarrier(op, peers > 1 ? peer : rank, op.getBarrier());
    if (!barrier)
      return;
    if (barrier->arrived == barrier->members)
      fault(op) << "is one arrival too many";
    if (op.getCopies())
      barrier->gathered.learn(copies.getLast());
    barrier->bytes += int64_t(op.getBytes());
    barrier->arrive(known);
  }
}

bool Warp::execute(AwaitPhaseOp op) {
  Barrier *barrier = findBarrier(op, rank, op.getBarrier());
  if (!barrier || barrier->phase % 2 == get(op.getParity()))
    return false;
  known.learn(barrier->released);
  return true;
}

} // namespace bmmjit::reference
