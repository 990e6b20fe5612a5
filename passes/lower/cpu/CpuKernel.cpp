//===- CpuKernel.cpp - The entry point of the cpu family ------------------===//

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/lower/Families.h"
#include "passes/lower/Row.h"
#include "passes/lower/cpu/Cpu.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

/// A kernel only moves and widens bf16, so i16 and a shift can do it all. LLVM
/// would carry a bf16 as an f32, and call a library to get it back.
static void holdBF16AsIntegers(Kernel &kernel) {
  Emitter &e = kernel.e;
  OpBuilder::InsertionGuard guard(e);
  kernel.function.walk([&](arith::ExtFOp op) {
    Val source(e, op.getIn()), result(e, op);
    if (!source.getElementType().isBF16())
      return;
    e.setInsertionPoint(op);
    Val bits = source.bitcast(e.getI16Type()).to(e.getI32Type()) << 16;
    op.replaceAllUsesWith(
        bits.bitcast(e.getF32Type()).to(result.getElementType()));
    op.erase();
  });

  AttrTypeReplacer replacer;
  replacer.addReplacement([&](BFloat16Type) { return e.getI16Type(); });
  kernel.function.walk([&](Operation *op) {
    // These are the operands of the dot instruction.
    if (!isa<vector::BitCastOp>(op))
      replacer.replaceElementsIn(op, /*replaceAttrs=*/false,
                                 /*replaceLocs=*/false, /*replaceTypes=*/true);
  });
}

static void emitRows(const Share &share) {
  Kernel &kernel = share.kernel;
  Val m = kernel.size(Axis::M);
  kernel.e.loop(share.begin, share.end, 1, [&](Val row) {
    emitRow(kernel, {kernel.locate(row / m, row % m, kernel.index(0)), 1,
                     kernel.schedule.tile.n,
                     kernel.e.constant(kernel.e.getBoolAttr(true)),
                     [](ArrayRef<Combiner>, Vals totals) { return totals; }});
  });
}

void bmm::emitCpuKernel(Kernel &kernel) {
  Share share(kernel);
  if (kernel.schedule.family == Family::Row)
    emitRows(share);
  else if (share.layout.core == CpuCore::Map)
    emitMapKernel(share);
  else if (share.layout.core == CpuCore::Batch)
    emitBatchKernel(share);
  else
    emitBlockedKernel(share);
  holdBF16AsIntegers(kernel);
}
