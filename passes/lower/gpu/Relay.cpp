//===- Relay.cpp - Handing unfinished sums to the next block --------------===//

#include "passes/lower/gpu/Relay.h"

using namespace mlir;
using namespace mlir::bmm;

int64_t Relay::getWidth() const { return 16 / gpu.kernel.traits.getSumBytes(); }

Val Relay::getBlock(int64_t back) {
  return (gpu.cluster - back) * gpu.kernel.schedule.cluster.volume() + gpu.rank;
}

Val Relay::getFlag(int64_t back) {
  return advance(gpu.kernel.flags,
                 getBlock(back) * (footprint.threads / kWarpSize) + gpu.warp,
                 gpu.e.getI32Type());
}

/// Scratch memory is [block][warp][vector][lane].
Val Relay::getVector(int64_t back, int64_t first) {
  const MNK &tile = gpu.kernel.schedule.tile;
  Type type = gpu.kernel.getSumType();
  Val own = getBlock(back) * (tile.m * tile.n) +
            gpu.warp * (footprint.accumulators * kWarpSize) +
            gpu.lane * getWidth();
  return advance(advance(gpu.kernel.scratch, own, type), first * kWarpSize,
                 type);
}

Vals Relay::begin(const Job &job) {
  Emitter &e = gpu.e;
  Type type = gpu.kernel.getSumType();
  auto zeros = [&] { return Vals(footprint.accumulators, e.zero(type)); };
  if (!job.resumes)
    return zeros();
  auto resume = [&] {
    Val flag = getFlag(1);
    e.spinWhile([&] {
      return equal(e.emit<LLVM::LoadOp>(
                       e.getI32Type(), flag, /*alignment=*/4, false, false,
                       false, false, LLVM::AtomicOrdering::acquire, "device"),
                   0);
    });
    Vals sums;
    for (int64_t first = 0; first < footprint.accumulators;
         first += getWidth()) {
      Val vector = load(getVector(1, first), VectorType::get(getWidth(), type));
      for (int64_t i = 0; i < getWidth(); ++i)
        sums.push_back(vector[i]);
    }
    return sums;
  };
  return e.branch(job.resumes, resume, zeros);
}

void Relay::end(const Job &job, ArrayRef<Val> sums,
                function_ref<void()> finish) {
  if (!job.suspends)
    return finish();
  Emitter &e = gpu.e;
  auto suspend = [&] {
    Val all = concat(sums);
    for (int64_t first = 0; first < footprint.accumulators;
         first += getWidth()) {
      Vals part;
      for (int64_t i = 0; i < getWidth(); ++i)
        part.push_back(all[first + i]);
      store(getVector(0, first), concat(part));
    }
    gpu.syncWarp();
    e.when(equal(gpu.lane, 0), [&] {
      LLVM::StoreOp::create(e, e.i32(1), getFlag(0), /*alignment=*/4, false,
                            false, false, LLVM::AtomicOrdering::release,
                            "device");
    });
    return Vals();
  };
  e.branch(job.suspends, suspend, [&] { return finish(), Vals(); });
}
