//===- Barrier.cpp - Barriers in shared memory ----------------------------===//

#include "passes/lower/gpu/Barrier.h"

using namespace mlir;
using namespace mlir::bmm;

void Barrier::initialize(int64_t arrivals) const {
  NVVM::MBarrierInitOp::create(gpu.e, address, gpu.e.i32(arrivals), Value());
}

void Barrier::publish(Gpu &gpu) { NVVM::FenceMbarrierInitOp::create(gpu.e); }

void Barrier::arrive() const {
  NVVM::MBarrierArriveOp::create(gpu.e, Type(), address, Value());
}

void Barrier::arriveExpecting(Term bytes) const {
  NVVM::MBarrierArriveExpectTxOp::create(
      gpu.e, Type(), address, bytes.beside(gpu.thread), NVVM::MemScopeKind::CTA,
      /*relaxed=*/false, Value());
}

void Barrier::await(Term phase) const {
  constexpr int64_t kSuspendNanoseconds = 10'000'000;
  NVVM::MBarrierTryWaitParityOp::create(
      gpu.e, address, phase.beside(gpu.thread), gpu.e.i32(kSuspendNanoseconds));
}

void Barrier::fetch(Val to, Val from, Val bytes) const {
  NVVM::CpAsyncBulkGlobalToSharedClusterOp::create(
      gpu.e, gpu.inCluster(to), from, address, bytes, Value(),
      gpu.getEvictFirstPolicy());
}

void Barrier::send(Val to, Val value) const {
  bool wide = value.getType().getIntOrFloatBitWidth() == 64;
  value = value.bitcast(gpu.e.getIntegerType(wide ? 64 : 32));
  gpu.e.assemble(
      Twine("st.async.shared::cluster.mbarrier::complete_tx::bytes.") +
          (wide ? "b64" : "b32") + " [$0], $1, [$2];",
      wide ? "r,l,r" : "r,r,r", {to, value, address});
}
