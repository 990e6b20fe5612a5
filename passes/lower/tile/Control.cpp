//===- Control.cpp - The walk, loops, branches and roles ------------------===//

#include "passes/lower/tile/Translator.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::bmm::tile {

Translator::Translator(KernelOp kernel, const Routine &routine)
    : gpu(routine,
          {int64_t(kernel.getWarps()) * kWarpSize, int64_t(kernel.getCluster()),
           int64_t(kernel.getResident()), /*hasSharedMemory=*/true},
          routine.e.getI32Type()),
      e(routine.e) {
  if (!kernel.getOps<RoleOp>().empty())
    gpu.broadcastWarp();
}

void Translator::translate(KernelOp kernel, LLVM::LLVMFuncOp function) {
  Emitter e(kernel.getLoc(), &function.front());
  Routine routine{e, Target::get(kernel.getTarget()), function,
                  kernel.getExactRounding(), /*isFence=*/true};
  Translator translator(kernel, routine);
  for (auto [parameter, value] : llvm::zip(kernel.getBody()->getArguments(),
                                           e.wrap(function.getArguments())))
    translator.set(parameter, parameter.getType().isInteger()
                                  ? value.to(parameter.getType())
                                  : value);
  translator.lowerBlock(*kernel.getBody());
  routine.finish();
}

void Translator::lowerBlock(Block &block) {
  for (Operation &op : block) {
    if (!isa<scf::YieldOp>(op))
      lowerAny(&op);
    // The first role lowers the others.
    if (isa<RoleOp>(op))
      return;
  }
}

void Translator::lowerAny(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<scf::ForOp, scf::IfOp, RoleOp, ElectOp, PositionOp, SyncOp, MeetOp,
            ClusterArriveOp, ClusterAwaitOp, AwaitPredecessorOp, InitBarriersOp,
            BarrierOp, ArriveOp, AwaitPhaseOp, IntegersOp, CutOp, ViewOp,
            LoadOp, RequestOp, ReceiveOp, StoreOp, PrefetchOp, HandOnOp,
            TakeOverOp, SharedOp, ReadOp, WriteOp, PutOp, GetOp, AnchorOp,
            TmaLoadOp, TmaPrefetchOp, TmaStoreOp, AwaitStoresOp, LoaderOp,
            CopyOp, CommitCopiesOp, AwaitCopiesOp, SettleOp, FetchOp, DeliverOp,
            SplatOp, IotaOp, MapOp, MaskOp, ReduceOp, ExtremeOp, PinOp, SliceOp,
            JoinOp, DotOp, DotRowsOp, BeginOp, DotAsyncOp, WaitOp>(
          [&](auto known) { lower(known); })
      .Case([&](TransposedOp view) { set(view, get(view.getTile())); })
      .Case([&](arith::ConstantOp constant) {
        set(constant, e.constant(constant.getValue()));
      })
      .Default([&](Operation *) {
        Operation *clone = e.clone(*op);
        clone->setOperands(unwrap(get(op->getOperands())));
        set(op->getResult(0), Val(e, clone->getResult(0)));
      });
}

/// Wide elements have a register each, and LLVM does best if it sees that.
static bool isCarriedByElement(Value value) {
  auto type = dyn_cast<FragmentType>(value.getType());
  return type && getByteWidth(type.getElement()) >= 4;
}

Vals Translator::pack(ValueRange sources) const {
  Vals packed;
  for (Value source : sources)
    for (Val part : values.at(source))
      for (int64_t i = 0;
           i < (isCarriedByElement(source) ? part.getWidth() : 1); ++i)
        packed.push_back(isCarriedByElement(source) ? part[i] : part);
  return packed;
}

void Translator::unpack(ValueRange targets, ValueRange like,
                        ArrayRef<Val> packed) {
  for (auto [target, model] : llvm::zip(targets, like)) {
    Vals parts = getAll(model);
    for (Val &part : parts) {
      size_t count = isCarriedByElement(target) ? part.getWidth() : 1;
      part = isCarriedByElement(target) ? concat(packed.take_front(count))
                                        : packed.front();
      packed = packed.drop_front(count);
    }
    set(target, parts);
  }
}

void Translator::lower(scf::ForOp op) {
  Vals results = e.loop(
      get(op.getLowerBound()), get(op.getUpperBound()), get(op.getStep()),
      pack(op.getInitArgs()), [&](Val index, const Vals &carried) {
        set(op.getInductionVar(), index);
        unpack(op.getRegionIterArgs(), op.getInitArgs(), carried);
        lowerBlock(*op.getBody());
        return pack(op.getYieldedValues());
      });
  unpack(op.getResults(), op.getInitArgs(), results);
}

void Translator::lower(scf::IfOp op) {
  if (!op.elseBlock())
    return e.when(get(op.getCondition()), [&] { lowerBlock(*op.thenBlock()); });
  auto lowerSide = [&](Block *side) {
    lowerBlock(*side);
    return pack(side->getTerminator()->getOperands());
  };
  Vals results = e.branch(
      get(op.getCondition()), [&] { return lowerSide(op.thenBlock()); },
      [&] { return lowerSide(op.elseBlock()); });
  unpack(op.getResults(), op.thenYield().getOperands(), results);
}

void Translator::lower(RoleOp op) {
  auto play = [&] {
    if (std::optional<uint64_t> registers = op.getRegisters())
      NVVM::SetMaxRegisterOp::create(
          e, *registers,
          int64_t(*registers) < op.getParentOp().getRegistersAtStart()
              ? NVVM::SetMaxRegisterAction::decrease
              : NVVM::SetMaxRegisterAction::increase);
    lowerBlock(*op.getBody());
    return Vals();
  };
  if (auto next = cast_or_null<RoleOp>(op->getNextNode()))
    e.branch(gpu.warp < next.getFirstWarp(), play,
             [&] { return lower(next), Vals(); });
  else
    play();
}

void Translator::lower(ElectOp op) {
  e.when(equal(gpu.warp, op.getWarp()),
         [&] { e.when(gpu.elect(), [&] { lowerBlock(*op.getBody()); }); });
}

void Translator::lower(PositionOp op) {
  set(op, std::array{gpu.warp, gpu.rank, gpu.cluster,
                     gpu.countClusters()}[size_t(op.getKind())]);
}

} // namespace mlir::bmm::tile
