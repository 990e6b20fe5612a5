//===- ChainFamily.cpp - What the families of chains share ----------------===//

#include "passes/families/chain/ChainFamily.h"

#include "passes/families/tiled/TileKernel.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/chain/Weights.inc"

ChainWaves::ChainWaves(const Workload &work, const MNK &tile, int64_t jobs,
                       int64_t slots)
    : steps(double(ceilDiv(work.k, tile.k))), longest(steps),
      waves(double(ceilDiv(jobs, slots))) {
  // A window that slants is taken to be causal, and such jobs to even out.
  if (!work.chain->slants || work.m <= tile.m)
    return;
  steps = std::min(
      steps, (double(work.k) - double(std::min(work.m, work.k) - tile.m) / 2) /
                     double(tile.k) +
                 (tile.m % tile.k ? 0.5 : 0));
  waves = double(jobs) / double(slots) + kUnevenCost;
}

Objection bmm::checkChainTile(const KernelTraits &traits,
                              const Schedule &schedule) {
  const MNK &tile = schedule.tile, &workers = schedule.workers;
  if (schedule.swap || schedule.cluster.volume() * workers.n * workers.k != 1 ||
      schedule.stages < 2)
    return "a chain has workers along M alone, at least 2 stages, and no swap "
           "or cluster";
  if (tile.k % 16 || tile.k > 256 || tile.n > kMaxChainWidth ||
      tile.n != ChainLayout::pad(traits.longestRow.value_or(tile.n)))
    return "a chain's tile has up to 256 keys in 16s, and all columns: 16, or "
           "else in 32s";
  if (!llvm::isUInt<30>(traits.largestSize))
    return "a chain needs sizes below 2^30";
  return std::nullopt;
}

Objection bmm::checkWarpgroups(const Schedule &schedule) {
  int64_t groups = schedule.workers.m;
  if (groups > 3 || schedule.tile.m != 64 * groups ||
      (schedule.pingpong && groups == 1))
    return (stringifyFamily(schedule.family) +
            " has up to 3 workers of 64 rows, and several in pingpong")
        .str();
  return std::nullopt;
}

Objection bmm::checkWarps(const Schedule &schedule) {
  int64_t warps = schedule.workers.m, rows = schedule.tile.m;
  if (!llvm::isPowerOf2_64(warps * schedule.tile.k) || warps > 8 ||
      (rows != 16 * warps && rows != 32 * warps) || schedule.pingpong)
    return (stringifyFamily(schedule.family) +
            " has 1, 2, 4 or 8 workers of 16 or 32 rows, a power of two of "
            "keys, and no pingpong")
        .str();
  return std::nullopt;
}

Objection ChainFamily::checkSchedule(const KernelTraits &traits,
                                     const Schedule &schedule,
                                     const Target &) const {
  if (Objection objection = checkChainTile(traits, schedule))
    return objection;
  if (Objection objection = checkShape(schedule))
    return objection;
  ChainLayout layout(traits, schedule);
  return layout.registers.check(layout.needed);
}

double ChainFamily::countInstructions(const Workload &work,
                                      const Schedule &schedule) {
  const ChainTraits &chain = *work.chain;
  double each = kScoreCost * double(chain.scoreOps) + 1 +
                (chain.hasPeak ? kPowerCost : 0);
  for (unsigned number : chain.scoreInputs.set_bits())
    if (const OperandTraits &input = work.inputs[number]; input.followsK)
      each += input.vector > 1 || input.mapped ? kBiasCost : kScalarBiasCost;
  return kStepInstructions + each * double(schedule.tile.k) / 2 +
         (chain.hasPeak ? double(schedule.tile.n) / 2 : 0);
}

double ChainFamily::estimate(const Workload &work, const Schedule &schedule,
                             const Target &target) const {
  ChainLayout layout(work, schedule);
  const MNK &tile = schedule.tile;
  int64_t jobs = countBlocks(work, schedule),
          blocks = std::min(
              {ceilDiv(jobs, target.cores), layout.resident,
               std::max<int64_t>(target.sharedBytes / layout.sharedBytes, 1)});
  ChainWaves waves(work, tile, jobs, target.cores * blocks);
  auto [step, job] = getCosts(work, schedule, layout, blocks, target);
  for (const ChainLayout::Tile &tail : layout.tails)
    job += step * double(tail.height * tail.width) /
           double(tile.k * (layout.keys.height + layout.values.width));
  if (work.partial)
    job += kPartClocks * double(blocks * std::min(work.m, tile.m) * tile.n);
  double clocks = waves.getClocks(step, job);

  double stage = double(layout.keys.getBytes() + layout.values.getBytes());
  for (const ChainLayout::Tile &bias : layout.biases)
    stage += double(bias.getBytes());
  double memory =
      overlap(getDramTime(target, work.inputBytes +
                                      (work.partial ? 0 : work.outputBytes)) *
                  getSlowdown(target, double(jobs)),
              double(jobs) * waves.steps * stage /
                  (kL2BytesPerClock *
                   double(std::min(jobs, target.cores) * target.mhz)));
  // Blocks that leave room let the next kernel start early. And the last step
  // begins only once its keys have come.
  return kLaunch +
         kCrowding * double(layout.sharedBytes * blocks) /
             double(target.sharedBytes) +
         overlap(clocks / double(target.mhz),
                 memory + kLastStep * step / double(target.mhz));
}

LaunchShape ChainFamily::getLaunchShape(const Problem &problem,
                                        const Schedule &schedule,
                                        const Target &target) const {
  ChainLayout layout(KernelTraits(problem), schedule);
  AffineExpr jobs = countTiles(problem, schedule.tile.m, schedule.tile.n);
  if (!layout.hopper)
    return {jobs, layout};
  int64_t slots = target.cores * layout.resident;
  return {
      getAffineConstantExpr(std::min(getConstant(jobs).value_or(slots), slots),
                            problem.getContext()),
      layout};
}

void ChainFamily::emit(KernelOp op) const {
  ChainLayout layout(KernelTraits(op), op.getSchedule().getValue());
  TileKernel::emit(op, *this, layout.resident, [&](TileKernel &kernel) {
    (layout.hopper ? emitWgmmaChain : emitMmaChain)(kernel, layout);
  });
}
