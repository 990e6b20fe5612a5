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
  // The launches that are fences, or that depend on one.
  DenseSet<Operation *> fenced;
  for (FusedOp op : function.getOps<FusedOp>()) {
    Schedule schedule = op.getSchedule()->getValue();
    Problem problem = Problem::get(op, shapes);
    if (problem.isEmpty())
      continue;
    if (schedule.swap)
      problem.transpose();
    const KernelFamily &family = getFamily(schedule.family);
    bool followsFence = llvm::any_of(op.getOperands(), [&](Value tensor) {
      return fenced.contains(findWriter(tensor));
    });
    std::optional<unsigned> settled = findSettledFactor(problem, shapes);
    if (settled &&
        family.loadsAhead(KernelTraits(problem), schedule, *settled)) {
      attributes[op].set(kSettled, b.getI64IntegerAttr(*settled));
      if (!std::exchange(followsFence, true)) {
        FusedOp writer = findWriter(problem.factors[1 - *settled].buffer);
        attributes[writer].set(kFence, b.getUnitAttr());
        fenced.insert(writer);
      }
    }
    if (followsFence || family.abilities.tiles)
      fenced.insert(op);
  }
  return attributes;
}
