//===- Pipeline.cpp - A ring of stages that all threads fill --------------===//

#include "passes/lower/gpu/Pipeline.h"

#include "passes/lower/gpu/Relay.h"

using namespace mlir;
using namespace mlir::bmm;

/// The main loop of one job. The kernel's first `waits` for its predecessor,
/// once it has its addresses.
static Vals runPipeline(Gpu &gpu, const TiledLayout &layout, const Job &job,
                        StageMultiplier multiply, bool waits) {
  Emitter &e = gpu.e;
  Val steps = job.steps;
  int64_t stages = gpu.kernel.schedule.stages;
  TileLoader loaders[] = {{gpu, layout, 0, job.origin},
                          {gpu, layout, 1, job.origin}};
  bool async = loaders[0].isAsync() || loaders[1].isAsync();
  auto getTile = [&](Val stage, unsigned factor) {
    return SharedTile{
        layout.tiles[factor],
        advance(gpu.shared, stage * layout.stageBytes +
                                (factor ? layout.tiles[0].getBytes() : 0))};
  };
  // Loads the tiles of `step` into `stage`, with `meanwhile` in their shadow.
  auto fill = [&](Val step, Val stage, function_ref<void()> meanwhile) {
    auto fetch = [&] {
      for (unsigned factor : {0, 1})
        loaders[factor].fetch(step, step < steps, getTile(stage, factor));
    };
    // Shared memory bounds mma, and a copy of nothing still writes its zeros.
    if (gpu.kernel.schedule.family == Family::Mma && loaders[0].isAsync() &&
        loaders[1].isAsync())
      e.when(step < steps, fetch);
    else
      fetch();
    if (async)
      NVVM::CpAsyncCommitGroupOp::create(e);
    meanwhile();
    for (unsigned factor : {0, 1})
      loaders[factor].deliver(getTile(stage, factor));
  };
  auto await = [&](int64_t pending) {
    if (async)
      NVVM::CpAsyncWaitGroupOp::create(e, pending);
  };

  if (waits)
    gpu.awaitPredecessor();
  e.loop(0, e.i32(stages - 1), 1, [&](Val step) { fill(step, step, [] {}); });
  Vals initial = Relay(gpu, layout).begin(job);
  initial.append({e.i32(stages - 1), e.i32(0)});
  Vals done = e.loop(0, steps, 1, initial, [&](Val step, Vals sums) {
    Val stage = sums.pop_back_val(), vacated = sums.pop_back_val();
    await(stages - 2);
    for (unsigned factor : {0, 1})
      loaders[factor].settle(getTile(stage, factor));
    gpu.syncBlock();
    fill(step + (stages - 1), vacated, [&] {
      sums = multiply(job.origin, getTile(stage, 0), getTile(stage, 1), sums);
    });
    sums.append({stage, select(stage < stages - 1, stage + 1, 0)});
    return sums;
  });
  await(0);
  gpu.syncBlock();
  done.pop_back_n(2);
  return done;
}

void bmm::runTiles(Gpu &gpu, const TiledLayout &layout,
                   StageMultiplier multiply, TileFinisher finish) {
  TileOrder order(gpu);
  auto run = [&](Val number) {
    Job job = order.getJob(number);
    Vals sums = gpu.kernel.forEachProduct([&](int64_t product) {
      return runPipeline(gpu, layout, job, multiply,
                         /*waits=*/!product && !gpu.kernel.schedule.streamK);
    });
    Relay(gpu, layout).end(job, sums, [&] { finish(job.origin, sums); });
  };
  if (!gpu.kernel.schedule.streamK)
    return run(gpu.cluster);
  gpu.awaitPredecessor();
  gpu.e.loop(gpu.cluster, order.end, gpu.countClusters(), [&](Val number) {
    run(number);
    gpu.syncBlock();
  });
}
