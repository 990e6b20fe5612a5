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
  // It takes what was loaded early for this step, and returns that for the
  // next.
  auto fill = [&](Val step, Val stage, ArrayRef<Val> early,
                  function_ref<void()> meanwhile) {
    Vals fetched[2], next;
    auto fetch = [&] {
      for (unsigned factor : {0, 1}) {
        Val own = step + int64_t(layout.tiles[factor].early);
        fetched[factor] =
            loaders[factor].fetch(own, own < steps, getTile(stage, factor));
      }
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
    for (unsigned factor : {0, 1}) {
      ArrayRef<Val> due = fetched[factor];
      if (layout.tiles[factor].early) {
        due = early.slice(next.size(), due.size());
        next.append(fetched[factor]);
      }
      loaders[factor].deliver(due, getTile(stage, factor));
    }
    return next;
  };
  auto await = [&](int64_t pending) {
    if (async)
      NVVM::CpAsyncWaitGroupOp::create(e, pending);
  };

  if (waits)
    gpu.awaitPredecessor();
  Vals early;
  for (unsigned factor : {0, 1})
    if (layout.tiles[factor].early)
      early.append(loaders[factor].fetch(e.i32(0), steps > 0,
                                         getTile(e.i32(0), factor)));
  early =
      e.loop(0, e.i32(stages - 1), 1, early, [&](Val step, const Vals &loaded) {
        return fill(step, step, loaded, [] {});
      });
  Vals initial = Relay(gpu, layout).begin(job);
  size_t count = initial.size();
  initial.append(early);
  initial.append({e.i32(stages - 1), e.i32(0)});
  Vals done = e.loop(0, steps, 1, initial, [&](Val step, Vals carried) {
    Val stage = carried.pop_back_val(), vacated = carried.pop_back_val();
    Vals sums(ArrayRef(carried).take_front(count));
    await(stages - 2);
    for (unsigned factor : {0, 1})
      loaders[factor].settle(getTile(stage, factor));
    gpu.syncBlock();
    Vals next = fill(
        step + (stages - 1), vacated, ArrayRef(carried).drop_front(count), [&] {
          sums =
              multiply(job.origin, getTile(stage, 0), getTile(stage, 1), sums);
        });
    sums.append(next);
    sums.append({stage, select(stage < stages - 1, stage + 1, 0)});
    return sums;
  });
  await(0);
  gpu.syncBlock();
  done.truncate(count);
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
