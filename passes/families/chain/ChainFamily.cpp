//===- ChainFamily.cpp - What the families of chains share ----------------===//

#include "passes/families/chain/ChainFamily.h"

#include "passes/families/tiled/TileKernel.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/chain/Weights.inc"

Objection ChainFamily::checkSchedule(const KernelTraits &traits,
                                     const Schedule &schedule,
                                     const Target &) const {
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
  if (Objection objection = checkShape(schedule))
    return objection;
  if (ChainLayout layout(traits, schedule); layout.needed > layout.registers)
    return llvm::formatv("a thread would need {0} registers, but has {1}",
                         layout.needed, layout.registers)
        .str();
  return std::nullopt;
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
  auto steps = double(ceilDiv(work.k, tile.k)), longest = steps;
  auto waves = double(ceilDiv(jobs, target.cores * blocks));
  // A window that slants is taken to be causal, and such jobs to even out.
  bool slants = work.chain->slants && work.m > tile.m;
  if (slants) {
    steps = std::min(steps, (double(work.k) -
                             double(std::min(work.m, work.k) - tile.m) / 2) /
                                    double(tile.k) +
                                (tile.m % tile.k ? 0.5 : 0));
    waves = double(jobs) / double(target.cores * blocks) + kUnevenCost;
  }
  auto [step, job] = getCosts(work, schedule, layout, blocks, target);
  for (const ChainLayout::Tile &tail : layout.tails)
    job += step * double(tail.height * tail.width) /
           double(tile.k * (layout.keys.height + layout.values.width));
  if (work.partial)
    job += kPartClocks * double(blocks * std::min(work.m, tile.m) * tile.n);
  double clocks = std::max(waves * (steps * step + job), longest * step + job);

  double stage = double(layout.keys.getBytes() + layout.values.getBytes());
  for (const ChainLayout::Tile &bias : layout.biases)
    stage += double(bias.getBytes());
  double memory =
      overlap(getDramTime(target, work.inputBytes +
                                      (work.partial ? 0 : work.outputBytes)) *
                  getSlowdown(target, double(jobs)),
              double(jobs) * steps * stage /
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
