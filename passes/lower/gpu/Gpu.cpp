//===- Gpu.cpp - Threads, barriers and shared memory ----------------------===//

#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3, kClusterSpace = 7;

LLVM::LLVMFuncOp bmm::createGpuFunction(ModuleOp module, size_t tensorMaps,
                                        size_t pointers, size_t numbers) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  SmallVector<Type> types(tensorMaps, b.getType<LLVM::LLVMPointerType>());
  types.append(pointers, b.getType<LLVM::LLVMPointerType>(kGlobalSpace));
  types.append(numbers, b.getI64Type());
  auto function = LLVM::LLVMFuncOp::create(
      b, *module.getSymName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), types));
  for (unsigned index = 0; index < tensorMaps; ++index)
    function.setArgAttrs(
        index,
        {b.getNamedAttr("llvm.byval", TypeAttr::get(LLVM::LLVMArrayType::get(
                                          b.getI8Type(), 128))),
         b.getNamedAttr("llvm.align", b.getI64IntegerAttr(64)),
         b.getNamedAttr("nvvm.grid_constant", b.getUnitAttr())});
  function.addEntryBlock(b);
  return function;
}

void bmm::emitGpuFunction(KernelOp op, function_ref<void(Kernel &)> body) {
  Signature signature(op);
  LLVM::LLVMFuncOp function = createGpuFunction(
      createKernelModule(op, op.getTarget()), signature.tensorMaps.size(),
      signature.pointers.size(), signature.numbers.size());
  Emitter e(op.getLoc(), &function.front());
  Kernel kernel(op, e, function, e.wrap(function.getArguments()));
  body(kernel);
  kernel.finish();
}

static Val declareSharedMemory(const Routine &routine) {
  Emitter &e = routine.e;
  OpBuilder builder(routine.function);
  constexpr StringLiteral kName = "shared_memory";
  // The kernels of a convoy have one between them.
  auto global = cast_or_null<LLVM::GlobalOp>(
      SymbolTable::lookupSymbolIn(routine.function->getParentOp(), kName));
  // Swizzle patterns repeat every 1024 bytes.
  if (!global)
    global = LLVM::GlobalOp::create(
        builder, e.getLoc(), LLVM::LLVMArrayType::get(e.getI8Type(), 0),
        /*isConstant=*/false, LLVM::Linkage::External, kName, Attribute(),
        /*alignment=*/1024, kSharedSpace);
  return {e, LLVM::AddressOfOp::create(e, global)};
}

Gpu::Gpu(const Routine &routine, BlockShape shape, Type index)
    : Routine(routine), shape(shape) {
  function->setAttr("nvvm.kernel", e.getUnitAttr());
  function->setAttr("nvvm.maxntid",
                    e.getDenseI32ArrayAttr({int32_t(shape.threads), 1, 1}));
  // Each kernel of a convoy gets the registers that it needs.
  int64_t resident = shape.resident;
  if (auto other = function->getAttrOfType<IntegerAttr>("nvvm.minctasm"))
    resident = std::min(resident, other.getInt());
  function->setAttr("nvvm.minctasm", e.getI32IntegerAttr(int32_t(resident)));
  if (shape.cluster > 1)
    function->setAttr("nvvm.cluster_dim",
                      e.getDenseI32ArrayAttr({int32_t(shape.cluster), 1, 1}));

  Type i32 = e.getI32Type();
  thread = e.emit<NVVM::ThreadIdXOp>(
      i32, e.getAttr<LLVM::ConstantRangeAttr>(32, 0, shape.threads));
  lane = thread % kWarpSize;
  warp = thread / kWarpSize;
  Val block = e.emit<NVVM::BlockIdXOp>(i32);
  cluster = (block / shape.cluster).to(index);
  rank = block % shape.cluster;
  if (shape.hasSharedMemory)
    shared = declareSharedMemory(*this);
}

Val bmm::fromFirstLane(Val value) {
  Emitter &e = value.emitter();
  return e.emit<NVVM::ShflOp>(e.getI32Type(), e.i32(-1), value, e.i32(0),
                              e.i32(31), NVVM::ShflKind::idx, UnitAttr());
}

void Gpu::broadcastWarp() { warp = fromFirstLane(warp); }

Val Gpu::countClusters() {
  return e.emit<NVVM::GridDimXOp>(e.getI32Type()) / shape.cluster;
}

void Gpu::awaitPredecessor() {
  if (!target.hasClusters())
    return;
  if (isFence)
    NVVM::GriddepcontrolOp::create(e, NVVM::GridDepActionKind::wait);
  // A block's signal costs as much as its launch, and its exit serves as well.
  constexpr int64_t kLastBlocks = 1024;
  Type i32 = e.getI32Type();
  Val left = e.emit<NVVM::GridDimXOp>(i32) - e.emit<NVVM::BlockIdXOp>(i32);
  e.when(left < kLastBlocks + 1, [&] {
    NVVM::GriddepcontrolOp::create(e,
                                   NVVM::GridDepActionKind::launch_dependents);
  });
  if (!isFence)
    NVVM::GriddepcontrolOp::create(e, NVVM::GridDepActionKind::wait);
}

void Gpu::prefetch(Val address) {
  // Every GPU has this instruction, but LLVM selects it for sm_90 alone.
  e.assemble("prefetch.global.L2 [$0];", "l", address);
}

Val Gpu::getEvictFirstPolicy() {
  return e.assemble("createpolicy.fractional.L2::evict_first.b64 $0;", "=l", {},
                    e.getI64Type());
}

Val Gpu::elect() { return e.emit<NVVM::ElectSyncOp>(e.getI1Type(), Value()); }

void Gpu::syncWarp() { NVVM::SyncWarpOp::create(e, e.i32(-1)); }

void Gpu::syncBlock() { NVVM::Barrier0Op::create(e); }

void Gpu::syncGroup(Val id, int64_t threads) {
  NVVM::BarrierOp::create(e, Type(), id, e.i32(threads),
                          NVVM::BarrierReductionAttr(), Value());
}

void Gpu::fenceSharedMemory() {
  NVVM::FenceProxyOp::create(
      e, NVVM::ProxyKind::async_shared,
      e.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
}

void Gpu::arriveAtCluster() {
  NVVM::ClusterArriveRelaxedOp::create(e, UnitAttr());
}

void Gpu::awaitCluster() { NVVM::ClusterWaitOp::create(e, UnitAttr()); }

Val bmm::getLane(Emitter &e) {
  return e.emit<NVVM::ThreadIdXOp>(e.getI32Type()) % kWarpSize;
}

static Val shuffleXor(Val value, int64_t mask) {
  Emitter &e = value.emitter();
  if (getByteWidth(value.getType()) == 8) {
    Val halves =
        e.emit<LLVM::BitcastOp>(VectorType::get(2, e.getI32Type()), value);
    return e.emit<LLVM::BitcastOp>(
        value.getType(),
        concat({shuffleXor(halves[0], mask), shuffleXor(halves[1], mask)}));
  }
  return e.emit<NVVM::ShflOp>(value.getType(), e.i32(-1), value, e.i32(mask),
                              e.i32(31), NVVM::ShflKind::bfly, UnitAttr());
}

Val bmm::disguise(Val value) {
  Emitter &e = value.emitter();
  return e
      .emit<NVVM::ShflOp>(e.getI32Type(), e.i32(-1), value.to(e.getI32Type()),
                          getLane(e), e.i32(31), NVVM::ShflKind::idx,
                          UnitAttr())
      .to(value.getType());
}

Val bmm::combineLanes(Combiner combiner, Val value, int64_t mask) {
  for (int64_t bit = 1; bit <= mask; bit *= 2)
    if (mask & bit)
      value = combine(combiner, value, shuffleXor(value, bit));
  return value;
}

Val bmm::dealToLanes(Combiner combiner, ArrayRef<Val> values) {
  Vals left(values);
  int64_t bit = 1;
  // A lane keeps one of each pair, and sends the other to the lane that keeps
  // that.
  for (; left.size() > 1; bit *= 2) {
    Val odd = unequal(getLane(left[0].emitter()) & bit, 0);
    Vals kept;
    for (size_t i = 0; i < left.size(); i += 2) {
      Val first = left[i], second = left[std::min(i + 1, left.size() - 1)];
      kept.push_back(combine(combiner, select(odd, second, first),
                             shuffleXor(select(odd, first, second), bit)));
    }
    left = kept;
  }
  return combineLanes(combiner, left[0], kWarpSize - bit);
}

Vals bmm::transposeLanes(Val vector, int64_t count) {
  if (count == 1)
    return {vector};
  Emitter &e = vector.emitter();
  Type element = vector.getElementType();
  int64_t width = vector.getWidth() / count,
          perPart = width * getByteWidth(element) / 4;
  Val all = e.emit<LLVM::BitcastOp>(
      VectorType::get(count * perPart, e.getI32Type()), vector);
  Vals words;
  for (int64_t i = 0; i < all.getWidth(); ++i)
    words.push_back(all[i]);

  // Each round exchanges one bit of the lane's number with that of the part's.
  for (int64_t bit = 1; bit < count; bit *= 2) {
    Val upper = unequal(getLane(e) & bit, 0);
    for (int64_t i = 0; i < std::ssize(words); ++i) {
      if (i / perPart & bit)
        continue;
      Val &low = words[i], &high = words[i + bit * perPart];
      Val received = shuffleXor(select(upper, low, high), bit);
      low = select(upper, received, low);
      high = select(upper, high, received);
    }
  }
  Vals parts;
  for (int64_t part = 0; part < count; ++part)
    parts.push_back(e.emit<LLVM::BitcastOp>(
        VectorType::get(width, element),
        concat(ArrayRef(words).slice(part * perPart, perPart))));
  return parts;
}

Val Gpu::inBlock(Val peer, Val local) {
  return e.emit<NVVM::MapaOp>(e.getType<LLVM::LLVMPointerType>(kClusterSpace),
                              local, peer);
}

Val Gpu::inCluster(Val local) {
  return e.emit<LLVM::AddrSpaceCastOp>(
      e.getType<LLVM::LLVMPointerType>(kClusterSpace), local);
}

Val bmm::fromLane(Val value, Val lane) {
  Emitter &e = value.emitter();
  if (getByteWidth(value.getType()) == 4)
    return e.emit<NVVM::ShflOp>(value.getType(), e.i32(-1), value, lane,
                                e.i32(31), NVVM::ShflKind::idx, UnitAttr());
  Val halves =
      e.emit<LLVM::BitcastOp>(VectorType::get(2, e.getI32Type()), value);
  return e.emit<LLVM::BitcastOp>(
      value.getType(),
      concat({fromLane(halves[0], lane), fromLane(halves[1], lane)}));
}

Val bmm::vote(Val condition) {
  Emitter &e = condition.emitter();
  return e.emit<NVVM::VoteSyncOp>(e.getI32Type(), e.i32(-1), condition,
                                  NVVM::VoteSyncKind::ballot);
}
