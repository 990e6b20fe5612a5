//===- HeadStarts.cpp - Which kernels load before they wait ---------------===//

#include "passes/outline/HeadStarts.h"

#include "dialect/HeadStart.h"
#include "passes/analysis/Settled.h"
#include "passes/families/Families.h"

using namespace mlir;
using namespace mlir::bmm;

DenseMap<Operation *, NamedAttrList>
bmm::planHeadStarts(func::FuncOp function, ShapeAnalysis &shapes) {
  DenseMap<Operation *, NamedAttrList> attributes;
  auto target =
      function->getParentOfType<ModuleOp>()->getAttrOfType<TargetAttr>(
          BMMDialect::kTarget);
  if (!target || !Target::get(target).hasClusters())
    return attributes;

  Builder b(function);
  // For each op that is launched, whether it is a fence or depends on one.
  DenseMap<Operation *, bool> fenced;
  for (FusedOp op : function.getOps<FusedOp>()) {
    Schedule schedule = op.getSchedule()->getValue();
    Problem problem = Problem::get(op, shapes);
    if (problem.isEmpty())
      continue;
    if (schedule.swap)
      problem.transpose();
    const KernelFamily &family = getFamily(schedule.family);
    bool followsFence = llvm::any_of(op.getOperands(), [&](Value tensor) {
      return fenced.lookup(findWriter(tensor));
    });
    std::optional<unsigned> settled = findSettledFactor(problem, shapes);
    FusedOp writer =
        settled ? findWriter(problem.factors[1 - *settled].buffer) : nullptr;
    if (fenced.contains(writer) &&
        family.loadsAhead(KernelTraits(problem), schedule, *settled)) {
      attributes[op].set(kSettled, b.getI64IntegerAttr(*settled));
      if (!std::exchange(followsFence, true)) {
        attributes[writer].set(kFence, b.getUnitAttr());
        fenced[writer] = true;
      }
    }
    fenced[op] = followsFence || family.abilities.tiles;
  }
  return attributes;
}
