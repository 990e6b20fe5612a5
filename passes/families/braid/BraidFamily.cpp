//===- BraidFamily.cpp - What the families of braids share ----------------===//

#include "passes/families/braid/BraidFamily.h"

#include "passes/families/tiled/TileKernel.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/families/braid/Weights.inc"

Objection BraidFamily::checkSchedule(const KernelTraits &traits,
                                     const Schedule &schedule,
                                     const Target &) const {
  if (Objection objection = checkChainTile(traits, schedule))
    return objection;
  if (Objection objection = checkShape(schedule))
    return objection;
  BraidLayout layout(traits, schedule);
  return layout.registers.check(layout.needed);
}

double BraidFamily::countInstructions(const Workload &work,
                                      const Schedule &schedule) {
  double each = kScoreCost * double(work.chain->scoreOps);
  for (unsigned number : work.chain->scoreInputs.set_bits())
    if (const OperandTraits &input = work.inputs[number]; input.followsK)
      each += input.followsM ? kBiasCost : kLineCost;
  return kStepInstructions + each * double(schedule.tile.k) / 2;
}

double BraidFamily::estimate(const Workload &work, const Schedule &schedule,
                             const Target &target) const {
  BraidLayout layout(work, schedule);
  int64_t jobs = countBlocks(work, schedule),
          blocks = std::min(
              {ceilDiv(jobs, target.cores), layout.resident,
               std::max<int64_t>(target.sharedBytes / layout.sharedBytes, 1)});
  ChainWaves waves(work, schedule.tile, jobs, target.cores * blocks);
  auto [step, member, result] =
      getCosts(work, schedule, layout, blocks, target);
  auto group = double(work.group);
  double clocks = waves.getClocks(group * step, group * member + result),
         stage = 0;
  for (const BraidLayout::Tile &tile : layout.streamed)
    stage += double(tile.getBytes());
  double memory =
      overlap(getDramTime(target, work.inputBytes + work.outputBytes) *
                  getSlowdown(target, double(jobs)),
              double(jobs) * group * waves.steps * stage /
                  (kL2BytesPerClock *
                   double(std::min(jobs, target.cores) * target.mhz)));
  return kLaunch + overlap(clocks / double(target.mhz), memory);
}

LaunchShape BraidFamily::getLaunchShape(const Problem &problem,
                                        const Schedule &schedule,
                                        const Target &target) const {
  BraidLayout layout(KernelTraits(problem), schedule);
  AffineExpr jobs =
      getVolume(
          ArrayRef(problem.sizes).drop_back(3 + problem.chain->braid->grouped),
          problem.getContext()) *
      along(problem.sizes, Axis::M).ceilDiv(schedule.tile.m);
  if (!layout.hopper)
    return {jobs, layout};
  int64_t slots = target.cores * layout.resident;
  return {
      getAffineConstantExpr(std::min(getConstant(jobs).value_or(slots), slots),
                            problem.getContext()),
      layout};
}

void BraidFamily::emit(KernelOp op) const {
  BraidLayout layout(KernelTraits(op), op.getSchedule().getValue());
  TileKernel::emit(op, *this, layout.resident, [&](TileKernel &kernel) {
    (layout.hopper ? emitWgmmaBraid : emitMmaBraid)(kernel, layout);
  });
}
