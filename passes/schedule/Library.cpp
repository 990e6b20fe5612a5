//===- Library.cpp - Rules and costs of the cublas family -----------------===//

#include "passes/schedule/Library.h"

#include "passes/schedule/Model.h"

using namespace mlir;
using namespace mlir::bmm;

/// Whether `operand` is contiguous along `inner`, with whole lines apart.
static bool hasLines(const Problem &problem, const Problem::Operand &operand,
                     Axis inner, Axis outer) {
  int64_t length = getNominal(along(problem.sizes, inner));
  int64_t pitch = getNominal(along(operand.strides, outer));
  return (length == 1 || along(operand.strides, inner) == 1) &&
         (along(problem.sizes, outer) == 1 ||
          (pitch >= length && llvm::isInt<32>(pitch))) &&
         llvm::all_of(operand.strides, [](AffineExpr stride) {
           return getNominal(stride) >= 0;
         });
}

bool bmm::isLibraryMatrix(const Problem &problem,
                          const Problem::Operand &operand, Axis rows,
                          Axis columns) {
  return hasLines(problem, operand, columns, rows) ||
         hasLines(problem, operand, rows, columns);
}

bool bmm::hasLibraryEpilogue(const Problem &problem, Block *body) {
  const Problem::Operand &output = problem.outputs[0];
  Type factor = problem.factors[0].element;
  if (problem.outputs.size() > 1 || problem.inputs.size() > 1 ||
      !hasLines(problem, output, Axis::N, Axis::M) ||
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
  return isBias || hasLines(problem, addend, Axis::N, Axis::M);
}

namespace {
class CublasModel : public FamilyModel {
  Objection checkProblem(const Workload &work,
                         const Target &target) const override {
    if (!target.isGpu())
      return "cublas needs a GPU";
    if (work.traits.factors.size() != 2)
      return "cublas needs a product";
    if (work.traits.countProducts() > 1 || work.traits.hasFold() ||
        work.traits.factors[0].converted || work.traits.factors[1].converted)
      return "cublas has no siblings, prologues or reductions";
    if (!llvm::isInt<32>(std::max({work.batch, work.m, work.n, work.k})))
      return "cublas needs sizes below 2^31";
    if (!work.libraryMatrix[0] || !work.libraryMatrix[1])
      return "cublas needs factors with contiguous rows or columns, or a "
             "repack";
    return std::nullopt;
  }

  Objection check(const Workload &, const Schedule &schedule,
                  const Target &) const override {
    if (schedule.tile.volume() * schedule.workers.volume() * schedule.stages *
                schedule.split * schedule.cluster.volume() !=
            1 ||
        schedule.pingpong || schedule.swap || schedule.streamK)
      return "a cublas schedule has nothing but a repack";
    return std::nullopt;
  }

  void enumerate(const Workload &, const Target &,
                 function_ref<void(Schedule)> yield) const override {
    yield({Family::Cublas});
  }

  /// Multiply-adds a clock. The library has the tensor cores that our families
  /// lack: Volta's and Turing's, Blackwell's own, TF32's before Hopper, and
  /// f64's.
  static double getRate(const Workload &work, const Target &target) {
    const OperandTraits &factor = work.traits.factors[0];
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
    if (llvm::any_of(llvm::concat<const OperandTraits>(work.traits.factors,
                                                       work.traits.outputs),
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
};
} // namespace

const FamilyModel &bmm::getCublasModel() {
  static const CublasModel model;
  return model;
}
