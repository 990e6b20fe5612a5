//===- Family.cpp - Products that cuBLASLt runs ---------------------------===//

#include "passes/families/Costs.h"
#include "passes/families/Families.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class CublasFamily : public KernelFamily {
public:
  CublasFamily() : KernelFamily({}) {}

private:
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!target.isGpu())
      return "cublas needs a GPU";
    if (traits.factors.size() != 2)
      return "cublas needs a product";
    if (traits.countProducts() > 1 || traits.countFolds() ||
        traits.factors[0].converted || traits.factors[1].converted ||
        traits.factors[0].integer)
      return "cublas has no siblings, prologues or reductions, and no i8";
    if (!llvm::isInt<32>(traits.largestSize))
      return "cublas needs sizes below 2^31";
    if (!traits.hasLines[0] || !traits.hasLines[1])
      return "cublas needs factors with contiguous rows or columns, or a "
             "repack";
    return std::nullopt;
  }

  Objection checkSchedule(const KernelTraits &, const Schedule &schedule,
                          const Target &) const override {
    if (schedule.tile.volume() * schedule.workers.volume() * schedule.stages *
                schedule.split * schedule.cluster.volume() !=
            1 ||
        schedule.pingpong || schedule.swap || schedule.streamK)
      return "a cublas schedule has nothing but a repack";
    return std::nullopt;
  }

  /// It can add a bias or a matrix to the sum, and round once. Activations are
  /// left to a kernel of ours: some of its ReLUs turn NaN into 0, and its GELU
  /// states no error bound.
  bool hasEpilogue(const Problem &problem, Block *body) const override {
    const Problem::Operand &output = problem.outputs[0];
    Type factor = problem.factors[0].element;
    if (problem.outputs.size() > 1 || problem.inputs.size() > 1 ||
        !problem.hasLines(output, Axis::N, Axis::M) ||
        (output.element != factor && output.element != getSumType(factor)))
      return false;
    Value sum = body->getArgument(0);
    Value result =
        skipCast<arith::TruncFOp>(body->getTerminator()->getOperand(0));
    if (problem.inputs.empty())
      return result == sum;

    const Problem::Operand &addend = problem.inputs[0];
    auto add = result.getDefiningOp<arith::AddFOp>();
    if (!add || addend.element != output.element ||
        !llvm::is_contained(add->getOperands(), sum) ||
        skipCast<arith::ExtFOp>(add->getOperand(add.getLhs() == sum)) !=
            body->getArgument(1))
      return false;
    bool isBias =
        problem.getBatchRank() == 0 && !factor.isF64() &&
        output.element == factor && along(addend.strides, Axis::N) == 1 &&
        llvm::count(addend.strides, 0) + 1 == std::ssize(addend.strides);
    return isBias || problem.hasLines(addend, Axis::N, Axis::M);
  }

  bool wantsRepack(const Workload &work, unsigned factor) const override {
    return !work.hasLines[factor];
  }

  void enumerate(const Workload &, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    yield({Family::Cublas});
  }

  /// Multiply-adds a clock. The library has the tensor cores that our families
  /// lack: Volta's and Turing's, Blackwell's own, TF32's before Hopper, and
  /// f64's.
  static double getRate(const Workload &work, const Target &target) {
    const OperandTraits &factor = work.factors[0];
    int capability = target.capability;
    bool dataCenter =
        capability == 80 || (capability >= 90 && capability < 110);
    if (factor.bytes == 8)
      return double(target.f64Macs) * (dataCenter ? 2 : 1);
    double tensor = capability >= 100 && dataCenter ? 4096
                    : target.hasMma()               ? double(target.tensorMacs)
                    : capability >= 70              ? 512
                                                    : 0;
    if (!factor.half)
      tensor *= work.precision == Precision::TF32 && target.hasMma() ? 0.5 : 0;
    // Its kernels for rows that are not aligned are several times slower.
    if (llvm::any_of(
            llvm::concat<const OperandTraits>(work.factors, work.outputs),
            [](const OperandTraits &operand) {
              return operand.vector * operand.bytes < 16;
            }))
      tensor /= 6;
    return std::max(tensor, double(target.f32Macs));
  }

  double estimate(const Workload &work, const Schedule &,
                  const Target &target) const override {
    // On the high side: its times scatter far more than those of our kernels.
    constexpr double kLaunch = 4.5, kEfficiency = 0.6, kDramMargin = 1.2;
    constexpr int64_t kTile = 128, kStep = 32;
    double macs = double(work.countTiles(kTile, kTile)) *
                  double(kTile * kTile * ceilDiv(work.k, kStep) * kStep);
    double bytes = work.factorBytes[0] + work.factorBytes[1] + work.inputBytes +
                   work.outputBytes;
    return kLaunch + overlap(macs / (getRate(work, target) * kEfficiency *
                                     double(target.cores * target.mhz)),
                             getDramTime(target, bytes) * kDramMargin);
  }

  /// The runtime takes all sizes and strides from the launch.
  StaticLimits getStaticLimits(const Problem &) const override {
    return {-1, -1};
  }

  LaunchShape getLaunchShape(const Problem &problem, const Schedule &,
                             const Target &target) const override {
    // The workspace that the library's documentation asks for.
    return {.blocks = getAffineConstantExpr(1, problem.getContext()),
            .scratchBytes = (target.capability >= 90 ? 32 : 4) << 20};
  }

  void emit(KernelOp) const override {
    llvm_unreachable("the library has the code");
  }
};
} // namespace

const KernelFamily &bmm::getCublasFamily() {
  static const CublasFamily family;
  return family;
}
