//===- Generate.cpp - The passes that give kernels their code -------------===//

#include "dialect/Convoy.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Verifier.h"
#include "passes/Passes.h"
#include "passes/families/Families.h"
#include "passes/lower/gpu/Convoy.h"
#include "passes/lower/tile/Tiles.h"
#include "passes/outline/Outline.h"

using namespace mlir;
using namespace mlir::bmm;

namespace mlir::bmm {
#define GEN_PASS_DEF_LOWERPASS
#define GEN_PASS_DEF_TOTILESPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

static LogicalResult checkSchedule(KernelOp op, bool inConvoy) {
  Schedule schedule = op.getSchedule().getValue();
  const KernelFamily &family = getFamily(schedule.family);
  KernelTraits traits(op);
  Objection objection =
      schedule.split != 1 || schedule.swap || schedule.repack != Repack::None
          ? "split, swap and repack belong to a bmm.fused, not to a kernel"
          : family.check(traits, schedule, Target::get(op.getTarget()));
  if (!objection && inConvoy && !family.joinsConvoys(traits, schedule))
    objection =
        "only stream, a short row and a scatter of one update form convoys";
  if (!objection && traits.settled &&
      !family.loadsAhead(traits, schedule, *traits.settled))
    objection = "only a packed stream, and wgmma with no groups, load a "
                "settled factor ahead";
  if (objection)
    return op.emitOpError() << "has an illegal schedule: " << *objection;
  return success();
}

static void emitLaunch(Kernel &kernel, Val firstBlock) {
  getFamily(kernel.schedule.family).emitInConvoy(kernel, firstBlock);
}

/// Replaces the kernels of a convoy's module by one function.
static LogicalResult generateTogether(ArrayRef<KernelOp> ops) {
  auto getBlock = [](KernelOp op) {
    Schedule schedule = op.getSchedule().getValue();
    return std::pair(op.getTarget(),
                     getFamily(schedule.family)
                         .getFootprint(KernelTraits(op), schedule)
                         .threads);
  };
  for (KernelOp op : ops)
    if (failed(checkSchedule(op, /*inConvoy=*/true)))
      return failure();
    else if (getBlock(op) != getBlock(ops[0]))
      return op.emitOpError("needs the target and the threads of its convoy");
  emitConvoyFunction(ops, emitLaunch);
  for (KernelOp op : ops)
    op.erase();
  return success();
}

/// Replaces `op` by what its family makes of it.
static LogicalResult generate(KernelOp op) {
  Schedule schedule = op.getSchedule().getValue();
  const KernelFamily &family = getFamily(schedule.family);
  if (failed(checkSchedule(op, op->hasAttr(kConvoy))))
    return failure();
  if (schedule.callsLibrary())
    return success();
  // A kernel of format 1 has no marks.
  Signature stated(op);
  family.markTensorMaps(op);
  if (!stated.tensorMaps.empty() &&
      !llvm::equal(stated.tensorMaps, Signature(op).tensorMaps,
                   [](auto &a, auto &b) { return a.name == b.name; }))
    return op.emitOpError("maps other operands than its schedule moves by TMA");
  op->hasAttr(kConvoy) ? emitConvoyFunction(op, emitLaunch) : family.emit(op);
  op.erase();
  return success();
}

namespace {

struct ToTilesPass : bmm::impl::ToTilesPassBase<ToTilesPass> {
  void runOnOperation() override {
    for (KernelOp op : llvm::to_vector(getOperation().getOps<KernelOp>()))
      if (getFamily(op.getSchedule().getFamily()).abilities.tiles &&
          failed(generate(op)))
        return signalPassFailure();
  }
};

struct LowerPass : bmm::impl::LowerPassBase<LowerPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(outlineKernels(module)) ||
        (module->removeAttr(kConvoy) &&
         failed(generateTogether(llvm::to_vector(module.getOps<KernelOp>())))))
      return signalPassFailure();
    for (KernelOp op : llvm::to_vector(module.getOps<KernelOp>()))
      if (failed(generate(op)))
        return signalPassFailure();
    for (auto op : llvm::to_vector(module.getOps<tile::KernelOp>()))
      if (failed(verify(op)) || failed(tile::lowerToNVVM(op)))
        return signalPassFailure();
  }
};

} // namespace
