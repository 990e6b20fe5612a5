//===- Interpret.cpp - Plans that need no GPU -----------------------------===//

#include "lib/Compiler/Interpret.h"

#include "lib/Compiler/Unit.h"
#include "lib/Reference/gpu/Kernels.h"
#include "lib/Runtime/Fork.h"
#include "passes/Passes.h"

using namespace bmmjit;
using namespace mlir;
using namespace mlir::bmm;
using llvm::Error;
using llvm::Expected;

static Error interpret(const KernelSource &source, const Launch &launch) {
  DelayForks delay;
  std::unique_ptr<Unit> unit;
  if (Error error = Unit::parse(source.text, source.name).moveInto(unit))
    return error;
  if (Error error =
          unit->run([](OpPassManager &pm) { pm.addPass(createToTilesPass()); }))
    return error;
  // Parsed again, so that a fault is shown at its line of the tile level.
  if (Error error = Unit::parse(unit->print(), source.name).moveInto(unit))
    return error;
  if (Error error = unit->run(
          [](OpPassManager &pm) { pm.addPass(createTileExpandPass()); }))
    return error;
  auto &ops = unit->getModule().getBody()->getOperations();
  Operation &op = *std::next(ops.begin(), int64_t(launch.member % ops.size()));
  auto tiled = dyn_cast<tile::KernelOp>(op);
  if (failed(tiled ? reference::interpret(tiled, launch)
                   : reference::interpret(cast<KernelOp>(op), launch)))
    return unit->takeError();
  return Error::success();
}

Expected<Plan> bmmjit::finishInterpretedPlan(Expected<DraftPlan> draft) {
  if (!draft)
    return draft.takeError();
  draft->plan.interpret = [sources = std::move(draft->sources)](
                              int64_t kernel, const Launch &launch) {
    return interpret(sources[kernel], launch);
  };
  return std::move(draft->plan);
}
