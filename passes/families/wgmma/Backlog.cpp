//===- Backlog.cpp - Outputs that leave during the next tile --------------===//

#include "passes/families/wgmma/Backlog.h"

using namespace mlir;
using namespace mlir::bmm;

Backlog::Backlog(const WarpTile &tile)
    : waits(tile.kernel.e.zero(tile.kernel.e.getI1Type())),
      origin(Vals(tile.kernel.sizes.size(), tile.kernel.index(0))),
      bounds(tile.kernel.traits.cut ? 2 : 0, tile.kernel.index(0)) {
  for (const Operand &output : tile.kernel.outputs)
    outputs.push_back(tile.kernel.e.emit<tile::SplatOp>(
        tile.whole.with(output.access.getElement()), Value()));
}

void Backlog::hold(const Job &job, ArrayRef<Val> tileOutputs) {
  waits = waits.like(1);
  llvm::copy(job.origin, origin.begin());
  llvm::copy(job.bounds, bounds.begin());
  llvm::copy(tileOutputs, outputs.begin());
}

void Backlog::storeDue(const Outlet &outlet, Val step, Val steps) const {
  Val count = step.like(double(outlet.tile.chunks));
  waits.emitter().when(waits & (step < count), [&] {
    store(outlet, step, select(step + 1 < steps, step + 1, count));
  });
}

void Backlog::storeAll(const Outlet &outlet) const {
  Emitter &e = waits.emitter();
  e.when(waits, [&] { store(outlet, 0, e.i32(outlet.tile.chunks)); });
}

void Backlog::store(const Outlet &outlet, Term first, Val end) const {
  llvm::SaveAndRestore inGroup = confine(outlet.tile.kernel, bounds);
  waits.emitter().loop(first, end, 1, [&](Val number) {
    outlet.store(origin, number, outlet.tile.slice(outputs, number));
  });
}
