//===- Settled.cpp - The factor that is there ahead of time ---------------===//

#include "passes/analysis/Settled.h"

using namespace mlir;
using namespace mlir::bmm;

FusedOp bmm::findWriter(Value tensor) {
  if (!tensor)
    return {};
  tensor = skipViews(tensor);
  if (auto place = tensor.getDefiningOp<PlaceOp>())
    tensor = place.getValue();
  auto writer = tensor.getDefiningOp<FusedOp>();
  return writer && writer.getSchedule() &&
                 writer.getSchedule()->getValue().callsLibrary()
             ? FusedOp()
             : writer;
}

static bool isLeftAlone(Value tensor, ShapeAnalysis &shapes) {
  auto argument = dyn_cast_or_null<BlockArgument>(
      tensor ? shapes.getLayout(tensor).buffer : Value());
  auto function =
      argument ? dyn_cast<func::FuncOp>(argument.getOwner()->getParentOp())
               : nullptr;
  return function && !getTiedResult(argument) && !mayOverlap(function);
}

std::optional<unsigned> bmm::findSettledFactor(const Problem &problem,
                                               ShapeAnalysis &shapes) {
  auto isReady = [&](Value tensor) { return isLeftAlone(tensor, shapes); };
  if (problem.factors.size() == 2)
    for (auto [index, factor] : llvm::enumerate(problem.factors))
      if (const Problem::Operand &other = problem.factors[1 - index];
          !other.isTable() && findWriter(other.buffer) &&
          isReady(factor.buffer) && llvm::all_of(factor.siblings, isReady))
        return unsigned(index);
  return std::nullopt;
}
