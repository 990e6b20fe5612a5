//===- Relay.cpp - Handing unfinished sums to the next block --------------===//

#include "passes/families/tiled/Relay.h"

#include "dialect/tile/Grid.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// Where this warp's twin, so many clusters `back`, leaves its sums and its
/// flag.
struct Post {
  Post(TileKernel &kernel, tile::FragmentType type, int64_t back) {
    const Schedule &schedule = kernel.schedule;
    tile::Grid grid(type);
    Val block =
        (kernel.cluster - back) * schedule.cluster.volume() + kernel.rank;
    offset = block * (schedule.tile.m * schedule.tile.n) +
             kernel.warp * (grid.rows.count * grid.columns.count * kWarpSize);
    flag = block * kernel.warps + kernel.warp;
  }

  Val offset, flag;
};
} // namespace

Val bmm::resumeSums(TileKernel &kernel, const Job &job,
                    tile::FragmentType type) {
  if (!job.resumes)
    return kernel.zeros(type);
  auto resume = [&] {
    Post post(kernel, type, 1);
    return kernel.create<tile::TakeOverOp>(type, kernel.scratch, post.offset,
                                           kernel.flags, post.flag);
  };
  return kernel.e.branch(job.resumes, resume,
                         [&] { return Vals{kernel.zeros(type)}; })[0];
}

void bmm::finishOrSuspend(TileKernel &kernel, const Job &job, Val sums,
                          function_ref<void()> finish) {
  if (!job.suspends)
    return finish();
  auto suspend = [&] {
    Post post(kernel, tile::getFragmentType(sums), 0);
    return kernel.create<tile::HandOnOp>(sums, kernel.scratch, post.offset,
                                         kernel.flags, post.flag);
  };
  kernel.e.branch(job.suspends, suspend, [&] { return finish(), Vals(); });
}
