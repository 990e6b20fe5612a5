//===- Cluster.cpp - Races in shared memory -------------------------------===//

#include "lib/Reference/gpu/Cluster.h"

namespace bmmjit::reference {

Cluster::Cluster(KernelOp kernel, GlobalMemory &memory, int64_t number)
    : kernel(kernel), memory(memory), number(number),
      blocks(kernel.getCluster()),
      barrier{0, int64_t(kernel.getWarps() * kernel.getCluster())} {
  for (ThreadBlock &block : blocks) {
    block.shared.assign(memory.launch.sharedBytes, kPoison);
    block.warps = int64_t(kernel.getWarps());
    block.numbered[0] = {addAgent(), block.warps};
  }
}

/// A byte that both touch.
static std::optional<int64_t> findOverlap(const Access &a, const Access &b) {
  int64_t end = std::min(a.start + a.bytes.size(), b.start + b.bytes.size());
  for (int64_t byte = std::max(a.start, b.start); byte < end; ++byte)
    if (a.bytes[byte - a.start] && b.bytes[byte - b.start])
      return byte;
  return std::nullopt;
}

void Cluster::record(int64_t rank, Access access, const Clock &known) {
  ThreadBlock &block = blocks[rank];
  if (!block.warps)
    memory.fault(access.op) << "reaches block " << rank << ", which has exited";
  for (const Access &earlier : block.accesses) {
    if (!(earlier.writes || access.writes) || known.knows(earlier.stamp))
      continue;
    // One op gives the same bytes to the same lanes, whose own order holds.
    if (earlier.op == access.op && earlier.stamp.agent == access.stamp.agent &&
        isa<WriteOp, DeliverOp, AnchorOp>(access.op))
      continue;
    if (std::optional<int64_t> byte = findOverlap(earlier, access)) {
      InFlightDiagnostic error = memory.fault(access.op);
      error << "of warp " << access.warp << " races for byte " << *byte
            << " of the shared memory of block " << rank;
      if (error.getUnderlyingDiagnostic())
        error.attachNote(earlier.op->getLoc())
            << "warp " << earlier.warp << " of block " << earlier.rank
            << " may still " << (earlier.writes ? "write" : "read")
            << " it here";
      return;
    }
  }
  block.accesses.push_back(std::move(access));
}

void Cluster::checkExit(int64_t rank) {
  for (const Access &access : blocks[rank].accesses)
    if ((access.rank != rank || isa<TmaLoadOp, TmaStoreOp>(access.op)) &&
        !blocks[rank].atExit.knows(access.stamp))
      memory.fault(access.op) << "may still need the shared memory of block "
                              << rank << " when that exits";
}

void Cluster::forget(function_ref<bool(Stamp)> isKnownToAll) {
  for (ThreadBlock &block : blocks)
    llvm::erase_if(block.accesses, [&](const Access &access) {
      return isKnownToAll(access.stamp);
    });
}

} // namespace bmmjit::reference
