//===- Split.cpp - From schedules to ops of one kernel each ---------------===//

#include "passes/schedule/Split.h"

#include "passes/Passes.h"
#include "passes/schedule/Scheduler.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_SPLITPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;

static void setSchedule(FusedOp op, const Schedule &schedule) {
  op.setScheduleAttr(ScheduleAttr::get(op.getContext(), schedule));
}

static LogicalResult split(FusedOp op, ShapeAnalysis &shapes,
                           const Target &target) {
  Schedule schedule = op.getSchedule()->getValue();
  auto check = [&]() -> LogicalResult {
    if (Objection objection = Scheduler(op, shapes, target).check(schedule))
      return op.emitOpError() << "has an illegal schedule: " << *objection;
    return success();
  };
  if (failed(check()))
    return failure();
  Problem problem = Problem::get(op, shapes);
  if (problem.isEmpty() || (!problem.sums() && !op.hasFolds()))
    return success();

  SmallVector<FusedOp> helpers;
  if (schedule.repack != Repack::None) {
    helpers = repack(op, Repacking(problem, schedule), shapes);
    problem = Problem::get(op, shapes);
  }
  if (schedule.split > 1 ||
      !getFamily(schedule.family).hasEpilogue(problem, op.getBody())) {
    helpers.push_back(op);
    op = separateSums(op, shapes, schedule.getDepthOfStep(),
                      schedule.split > 1 ? schedule.split : 0);
  }
  for (FusedOp helper : helpers)
    setSchedule(helper, Scheduler(helper, shapes, target).chooseSingleKernel());
  schedule.split = 1;
  schedule.repack = Repack::None;
  setSchedule(op, schedule);

  SmallVector<FusedOp> finishes = separateFolds(op, schedule, shapes);
  for (FusedOp finish : finishes) {
    setSchedule(finish, Scheduler(finish, shapes, target).rank()[0].schedule);
    if (failed(split(finish, shapes, target)))
      return failure();
  }
  return helpers.empty() && finishes.empty() ? success() : check();
}

LogicalResult bmm::splitIntoKernels(ModuleOp module) {
  auto target = module->getAttrOfType<TargetAttr>(BMMDialect::kTarget);
  for (auto function : module.getOps<func::FuncOp>()) {
    ShapeAnalysis shapes(function);
    if (failed(shapes.run()))
      return failure();
    SmallVector<FusedOp> ops;
    function.walk([&](FusedOp op) { ops.push_back(op); });
    for (FusedOp op : ops) {
      if (!op.getSchedule() || !target)
        return op.emitOpError("has no schedule and target; run --bmm-schedule");
      if (failed(split(op, shapes, Target::get(target))))
        return failure();
    }
  }
  return success();
}

namespace {
struct SplitPass : bmm::impl::SplitPassBase<SplitPass> {
  void runOnOperation() override {
    if (failed(splitIntoKernels(getOperation())))
      signalPassFailure();
  }
};
} // namespace
