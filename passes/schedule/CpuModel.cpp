//===- CpuModel.cpp - Rules and costs of the cpu family -------------------===//

#include "passes/schedule/Model.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {

class CpuModel : public FamilyModel {
  Objection checkProblem(const Workload &,
                         const Target &target) const override {
    if (target.isGpu())
      return "the cpu family needs the target cpu";
    return std::nullopt;
  }

  Objection check(const Workload &, const Schedule &schedule,
                  const Target &) const override {
    const MNK &tile = schedule.tile;
    if (schedule.pingpong || schedule.stages != 1 ||
        schedule.workers.volume() != 1 || schedule.cluster.volume() != 1)
      return "the cpu family has no workers, stages, clusters or pingpong";
    if (tile.m > 8 || tile.n > 64 || !llvm::isPowerOf2_64(tile.n) ||
        tile.k != 1)
      return "a cpu tile is up to 8 rows of a power of two up to 64, with a K "
             "of 1";
    return std::nullopt;
  }

  void enumerate(const Workload &work, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    for (int64_t m : {1, 4, 8})
      for (int64_t n : {1, 4, 16})
        if (m == 1 || work.traits.factors.size() == 2)
          yield({Family::Cpu, {m, n, 1}});
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    constexpr double kTileClocks = 30, kFmaLatency = 4;
    const MNK &tile = schedule.tile;
    // A row that is not contiguous is moved element by element.
    auto getRowClocks = [&](const OperandTraits &operand) {
      return operand.followsN && operand.unit != Axis::N ? double(tile.n) : 1;
    };
    double step = double(tile.m), finish = double(work.epilogueOps);
    if (!work.traits.factors.empty())
      step += getRowClocks(work.traits.factors.back());
    for (const OperandTraits &operand : llvm::concat<const OperandTraits>(
             work.traits.inputs, work.traits.outputs))
      finish += 2 * getRowClocks(operand);
    return double(countBlocks(work, schedule)) *
           (kTileClocks + double(work.k) * std::max(step, kFmaLatency) +
            double(tile.m) * finish) /
           double(target.mhz);
  }
};

} // namespace

const FamilyModel &bmm::getCpuModel() {
  static const CpuModel model;
  return model;
}
