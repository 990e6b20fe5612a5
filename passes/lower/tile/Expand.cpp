//===- Expand.cpp - The tile-expand pass ----------------------------------===//

#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Transforms/DialectConversion.h"
#include "passes/Passes.h"
#include "passes/lower/Emitter.h"
#include "passes/lower/tile/Tiles.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_TILEEXPANDPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

namespace mlir::bmm::tile {
namespace {

/// A slot is its stage, and the parity of its lap.
struct Slot {
  Slot(Emitter &e, ValueRange parts) : stage(e, parts[0]), lap(e, parts[1]) {}

  Val stage, lap;
};

/// A ring has a *full* barrier for each stage, and then an *empty* one for
/// each.
struct Barriers {
  explicit Barriers(Value value) : ring(value.getDefiningOp<RingOp>()) {}

  Val getFull(Val stage) {
    return stage.emitter().emit<BarrierOp>(stage * kBarrierBytes +
                                           *ring.getBarriers());
  }
  Val getEmpty(Val stage) {
    return getFull(stage + ring.getType().getStages());
  }

  RingOp ring;
};

template <typename Op>
using Adaptor = typename OpConversionPattern<Op>::OneToNOpAdaptor;

/// What stands for each result.
using Replacement = SmallVector<Vals>;

Replacement expandOp(Emitter &e, SlotOp, Adaptor<SlotOp>) {
  return {{e.i32(0), e.i32(0)}};
}

Replacement expandOp(Emitter &e, AdvanceOp op, Adaptor<AdvanceOp> operands) {
  auto [stage, lap] = Slot(e, operands.getSlot());
  int64_t stages = op.getType().getStages();
  if (op.getCount()) {
    Val total = stage + Val(e, op.getCount());
    return {{total % stages, lap ^ (total / stages & 1)}};
  }
  Val wraps = equal(stage, stages - 1);
  return {{select(wraps, e.i32(0), stage + 1), select(wraps, lap ^ 1, lap)}};
}

Replacement expandOp(Emitter &e, StageOp op, Adaptor<StageOp> operands) {
  auto ring = op.getRing().getDefiningOp<RingOp>();
  RingType type = ring.getType();
  Val start = Slot(e, operands.getSlot()).stage * type.getStageBytes();
  Replacement tiles;
  for (auto [index, tile] : llvm::enumerate(type.getTiles()))
    tiles.push_back({e.emit<SharedOp>(
        tile, start + (ring.getOffset() + type.getOffset(index)))});
  return tiles;
}

Replacement expandOp(Emitter &e, InitOp op, Adaptor<InitOp>) {
  auto ring = op.getRing().getDefiningOp<RingOp>();
  int64_t stages = ring.getType().getStages();
  SmallVector<int64_t> arrivals(stages, int64_t(ring.getWriters()));
  arrivals.append(stages, int64_t(ring.getReaders() * ring.getSharers()));
  InitBarriersOp::create(e, *ring.getBarriers(), arrivals);
  return {};
}

/// In the first lap it waits for the phase before the first, and so not at all.
Replacement expandOp(Emitter &e, AcquireOp op, Adaptor<AcquireOp> operands) {
  auto [stage, lap] = Slot(e, operands.getSlot());
  Barriers barriers(op.getRing());
  AwaitPhaseOp::create(e, barriers.getEmpty(stage), lap ^ 1);
  return {{barriers.getFull(stage)}};
}

Replacement expandOp(Emitter &e, AwaitOp op, Adaptor<AwaitOp> operands) {
  auto [stage, lap] = Slot(e, operands.getSlot());
  AwaitPhaseOp::create(e, Barriers(op.getRing()).getFull(stage), lap);
  return {};
}

Replacement expandOp(Emitter &e, ReleaseOp op, Adaptor<ReleaseOp> operands) {
  Barriers barriers(op.getRing());
  ArriveOp::create(e, barriers.getEmpty(Slot(e, operands.getSlot()).stage),
                   /*bytes=*/0, /*copies=*/false, barriers.ring.getSharers());
  return {};
}

Replacement expandOp(Emitter &e, PlaceOp op, Adaptor<PlaceOp>) {
  Val number(e, op.getNumber()), rows(e, op.getRows()),
      columns(e, op.getColumns());
  Val matrix =
      op.getMatrix().use_empty() ? number.like(0) : number / (rows * columns);
  number = number - matrix * (rows * columns);
  Val top = number / (columns * op.getBand()) * op.getBand();
  Val inBand = number - top * columns, height = min(rows - top, op.getBand());
  return {{matrix}, {top + inBand % height}, {inBand / height}};
}

template <typename Op>
struct Expansion : OpConversionPattern<Op> {
  using OpConversionPattern<Op>::OpConversionPattern;

  LogicalResult
  matchAndRewrite(Op op, Adaptor<Op> operands,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter e(op.getLoc(), op->template getParentOfType<KernelOp>().getBody());
    e.setListener(rewriter.getListener());
    e.setInsertionPoint(op);
    rewriter.replaceOpWithMultiple(
        op,
        llvm::map_to_vector(expandOp(e, op, operands),
                            [](const Vals &parts) { return unwrap(parts); }));
    return success();
  }
};

template <typename... Ops>
void addExpansions(const TypeConverter &types, RewritePatternSet &patterns,
                   ConversionTarget &target) {
  patterns.add<Expansion<Ops>...>(types, patterns.getContext());
  target.addIllegalOp<Ops...>();
}

struct TileExpandPass : bmm::impl::TileExpandPassBase<TileExpandPass> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<KernelOp>())
      if (failed(expand(kernel)))
        return signalPassFailure();
  }
};

} // namespace

LogicalResult expand(KernelOp kernel) {
  MLIRContext *context = kernel.getContext();
  TypeConverter types;
  types.addConversion([](Type type) { return type; });
  types.addConversion([&](SlotType, SmallVectorImpl<Type> &parts) {
    parts.append(2, IntegerType::get(context, 32));
    return success();
  });
  RewritePatternSet patterns(context);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  addExpansions<SlotOp, AdvanceOp, StageOp, InitOp, AcquireOp, AwaitOp,
                ReleaseOp, PlaceOp>(types, patterns, target);
  scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns, target);
  ConversionConfig config;
  config.allowPatternRollback = false;
  if (failed(
          applyPartialConversion(kernel, target, std::move(patterns), config)))
    return failure();
  tidy(kernel);
  return success();
}

} // namespace mlir::bmm::tile
