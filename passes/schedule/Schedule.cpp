//===- Schedule.cpp - The bmm-schedule pass -------------------------------===//

#include "passes/Passes.h"
#include "passes/bufferize/Bufferize.h"
#include "passes/schedule/Fission.h"
#include "passes/schedule/Readers.h"
#include "passes/schedule/Reductions.h"
#include "passes/schedule/Scheduler.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_SCHEDULEPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;

namespace {
class FunctionScheduler {
public:
  FunctionScheduler(func::FuncOp function, const Target &target,
                    SchedulePassOptions options)
      : function(function), shapes(function), target(target),
        matmul(*parseMatmul(options.matmul)), options(std::move(options)) {}

  LogicalResult run() {
    if (target.isGpu() && matmul != Matmul::Cublas &&
        (failed(joinReaders(function, target)) ||
         failed(joinReductions(function, target))))
      return failure();
    if (failed(bufferize(function)) || failed(shapes.run()))
      return failure();
    SmallVector<FusedOp> ops;
    function.walk([&](FusedOp op) { ops.push_back(op); });
    for (FusedOp op : ops) {
      Problem problem = Problem::get(op, shapes);
      if (problem.rowwise && along(problem.sizes, Axis::N) == 0)
        return op.emitOpError("reduces an empty loop; bmm.reduce can");
      if (op.getSchedule()) {
        if (Objection objection = Scheduler(op, shapes, target)
                                      .check(op.getSchedule()->getValue()))
          return op.emitOpError() << "has an illegal schedule: " << *objection;
        continue;
      }
      Location loc = op.getLoc();
      Outcome outcome = settle(op);
      if (!llvm::all_of(outcome.ops,
                        [](FusedOp part) { return part.getSchedule(); }))
        return emitError(loc, "no kernel of this target can hold this op");
      if (options.bucketRows || !options.splitK)
        for (FusedOp part : outcome.ops)
          narrow(part);
      for (const std::string &remark : outcome.remarks)
        if (options.remarks)
          emitRemark(loc) << remark;
    }
    return overwriteInputs(function);
  }

private:
  struct Outcome {
    double microseconds = std::numeric_limits<double>::infinity();
    SmallVector<FusedOp> ops;
    SmallVector<std::string> remarks;
  };

  /// Schedules `op`, or replaces it by its parts where they are faster.
  Outcome settle(FusedOp op) {
    Scheduler scheduler(op, shapes, target);
    SmallVector<Candidate> candidates = scheduler.rank(matmul);
    StringRef obstacle = scheduler.getProblem().obstacle;
    Outcome together{.ops = {op}};
    if (!candidates.empty()) {
      op.setScheduleAttr(
          ScheduleAttr::get(op.getContext(), candidates[0].schedule));
      together.microseconds = candidates[0].microseconds;
    }
    std::optional<Fission> fission = takeApart(op);
    if (!fission)
      return together;

    // While the parts are settled, a cast keeps track of their results.
    OpBuilder builder(op);
    auto results = UnrealizedConversionCastOp::create(
        builder, op.getLoc(), TypeRange(), fission->results);
    for (FusedOp part : fission->ops)
      (void)shapes.visit(part);
    for (auto [result, value] : llvm::zip(op.getResults(), fission->results))
      if (Layout layout = shapes.getLayout(result); layout.buffer != result)
        shapes.setLayout(value, layout);
    Outcome apart{0};
    for (FusedOp part : fission->ops) {
      Outcome outcome = settle(part);
      apart.microseconds += outcome.microseconds;
      apart.ops.append(outcome.ops);
      apart.remarks.append(outcome.remarks);
    }
    SmallVector<Value> values(results.getInputs());
    results.erase();
    bool forced = matmul == Matmul::Cublas && target.isGpu() &&
                  (op.isProduct() || op.isChain()) && !op.getEnds();
    // A near tie goes to fewer kernels, which take less time to compile.
    constexpr double kMargin = 1.03;
    if (!forced && together.microseconds <= apart.microseconds * kMargin) {
      for (FusedOp part : llvm::reverse(apart.ops))
        part.erase();
      return together;
    }

    apart.remarks.push_back(llvm::formatv(
        "not fused with {0}: {1}", fission->part,
        forced              ? "cublas runs the product"
        : !obstacle.empty() ? obstacle.str()
        : candidates.empty()
            ? "no kernel of this target has both"
            : llvm::formatv("an estimated {0:F1} us together, {1:F1} us apart",
                            together.microseconds, apart.microseconds)
                  .str()));
    replace(op, values);
    return apart;
  }

  /// Chooses again, within what `bucketRows` and `splitK` allow.
  void narrow(FusedOp op) {
    bool maySplit = options.splitK || !(op.isProduct() || op.isChain());
    Scheduler scheduler(op, shapes, target);
    for (auto &[schedule, time] :
         Scheduler(op, shapes, target, options.bucketRows).rank(matmul)) {
      bool splits = schedule.split > 1 || schedule.cluster.k > 1 ||
                    schedule.streamK || schedule.callsLibrary();
      if ((maySplit || !splits) && !scheduler.check(schedule))
        return op.setScheduleAttr(ScheduleAttr::get(op.getContext(), schedule));
    }
  }

  /// A part's result may have a size where the op's type has a `?`.
  void replace(FusedOp op, ValueRange values) {
    for (auto [result, value] : llvm::zip(op.getResults(), values)) {
      Value(value).setType(result.getType());
      shapes.replace(result, value);
    }
    op.erase();
  }

  func::FuncOp function;
  ShapeAnalysis shapes;
  const Target &target;
  Matmul matmul;
  SchedulePassOptions options;
};

struct SchedulePass : bmm::impl::SchedulePassBase<SchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    TargetAttr attr = getTargetAttr();
    if (!attr)
      return signalPassFailure();
    if (!parseMatmul(matmul)) {
      emitError(getOperation().getLoc())
          << kMatmulHint << ", not '" << matmul << "'";
      return signalPassFailure();
    }
    getOperation()->setAttr(BMMDialect::kTarget, attr);
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(
              FunctionScheduler(function, Target::get(attr),
                                {target, matmul, bucketRows, splitK, remarks})
                  .run()))
        return signalPassFailure();
  }

  /// The module's own target, with its figures, unless the option differs.
  TargetAttr getTargetAttr() {
    ModuleOp module = getOperation();
    auto emit = [&] { return emitError(module.getLoc()); };
    auto own = module->getAttrOfType<TargetAttr>(BMMDialect::kTarget);
    if (own && (target.empty() || own.getName() == target))
      return own;
    if (target.empty()) {
      emit() << "no target; pass one, as in --bmm-schedule=target=sm_90a";
      return {};
    }
    return TargetAttr::getChecked(emit, &getContext(), StringRef(target),
                                  int64_t(0), int64_t(0), int64_t(0),
                                  int64_t(0));
  }
};

} // namespace
