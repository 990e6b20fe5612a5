//===- KernelOps.cpp - Kernels, roles, barriers and rings -----------------===//

#include "dialect/tile/Ops.h"

namespace mlir::bmm::tile {

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static bool isNumber(Type type) {
  return type.isSignlessInteger(32) || type.isSignlessInteger(64);
}

/// 0 for a tensor map, 1 for a pointer, 2 for a number and 3 for anything else.
static int getParameterKind(Type type) {
  return isa<TensorMapType>(type) ? 0
         : isa<PointerType>(type) ? 1
         : isNumber(type)         ? 2
                                  : 3;
}

void KernelOp::getAsmBlockArgumentNames(Region &region,
                                        OpAsmSetValueNameFn setName) {
  for (auto [parameter, name] : llvm::zip(
           region.getArguments(), getNames().getAsValueRange<StringAttr>()))
    setName(parameter, name);
}

LogicalResult KernelOp::verify() {
  int capability = parseTargetName(getTarget()).value_or(0);
  if (!capability)
    return emitOpError("needs a GPU's target, such as sm_90a");
  if (getCluster() > 1 && capability != 90)
    return emitOpError("clusters need sm_90");
  auto kinds =
      llvm::map_to_vector(getBody()->getArgumentTypes(), getParameterKind);
  if (!llvm::is_sorted(kinds) || llvm::is_contained(kinds, 3))
    return emitOpError("takes tensor maps, then pointers, then i32 or i64");
  return success();
}

static bool isScalarArithmetic(Operation *op) {
  using namespace arith;
  if (isa<ConstantOp>(op))
    return isScalarType(op->getResult(0).getType());
  return isa<AddIOp, SubIOp, MulIOp, DivUIOp, RemUIOp, AndIOp, OrIOp, XOrIOp,
             ShLIOp, ShRSIOp, MinSIOp, MaxSIOp, CmpIOp, SelectOp, ExtSIOp,
             ExtUIOp, TruncIOp>(op) &&
         llvm::all_of(op->getOperandTypes(), llvm::IsaPred<IntegerType>) &&
         isScalarType(op->getResult(0).getType());
}

/// The others are traced back to the op that makes them.
static bool canBeCarried(Type type) {
  return isScalarType(type) ||
         isa<FragmentType, PendingType, TransitType, CargoType, SlotType,
             SharedType, BarrierType>(type);
}

static LogicalResult verifyInKernel(Operation *op, KernelOp kernel) {
  if (isa<scf::ForOp, scf::IfOp, scf::YieldOp>(op)) {
    if (auto loop = dyn_cast<scf::ForOp>(op);
        loop && (!isNumber(loop.getStep().getType()) || loop.getUnsignedCmp()))
      return op->emitOpError("must count in signed i32 or i64");
    for (Type type : op->getResultTypes())
      if (!canBeCarried(type))
        return op->emitOpError() << "cannot carry " << type;
    return success();
  }
  if (isScalarArithmetic(op))
    return success();
  if (!isa_and_nonnull<TileDialect>(op->getDialect()))
    return op->emitOpError("is not supported in a tile kernel");
  if (op->hasTrait<Hopper>() && kernel.getTarget() != "sm_90a" &&
      !(isa<ClusterArriveOp, ClusterAwaitOp>(op) && kernel.getCluster() > 1))
    return op->emitOpError("needs the target sm_90a");
  if (isElected(op) && !op->hasTrait<OneThread>())
    return op->emitOpError("needs a whole warp, but stands in a tile.elect");
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  return failure(getBody()
                     ->walk<WalkOrder::PreOrder>([&](Operation *op) {
                       if (failed(verifyInKernel(op, *this)))
                         return WalkResult::interrupt();
                       return isa<MapOp, LoaderOp>(op) ? WalkResult::skip()
                                                       : WalkResult::advance();
                     })
                     .wasInterrupted());
}

LogicalResult KernelOp::verifyLaunch(Operation *op) {
  auto launch = cast<LaunchOp>(op);
  auto kinds =
      llvm::map_to_vector(getBody()->getArgumentTypes(), getParameterKind);
  SmallVector<Value> pointers = launch.getPointers();
  if (failed(launch.verifyCount("tensor maps", launch.getTensorMaps().size(),
                                llvm::count(kinds, 0))) ||
      failed(launch.verifyCount("operands and results", pointers.size(),
                                llvm::count(kinds, 1))) ||
      failed(launch.verifyCount("scalars", launch.getScalars().getNumResults(),
                                llvm::count(kinds, 2))) ||
      failed(launch.verifyCount("threads", launch.getThreads(),
                                getWarps() * kWarpSize)) ||
      failed(launch.verifyCount("blocks in a cluster", launch.getCluster(),
                                getCluster())))
    return failure();

  auto types = getBody()->getArgumentTypes().begin();
  for (auto map : launch.getTensorMaps().getAsRange<TensorMapAttr>()) {
    auto type = cast<TensorMapType>(*types++);
    Shape box = type.getBox();
    SmallVector<int64_t> expected = {box.columns, box.rows};
    expected.resize(type.getRank(), 1);
    if (map.getBox().asArrayRef() != ArrayRef(expected) ||
        !map.holds(box.element))
      return launch.emitOpError() << "passes " << map << " as " << type;
  }
  for (Value tensor : pointers)
    if (auto type = cast<PointerType>(*types++);
        !canPass(getTensorType(tensor).getElementType(), type.getElement()))
      return launch.emitOpError()
             << "passes a " << tensor.getType() << " as " << type;
  return success();
}

int64_t RoleOp::getFirstWarp() {
  auto before = dyn_cast_or_null<RoleOp>((*this)->getPrevNode());
  return before ? before.getFirstWarp() + int64_t(before.getWarps()) : 0;
}

LogicalResult RoleOp::verify() {
  Operation *after = (*this)->getNextNode();
  auto next = dyn_cast_or_null<RoleOp>(after);
  if (after && !next)
    return emitOpError("can be followed only by roles");
  KernelOp kernel = getParentOp();
  if (!next && getFirstWarp() + getWarps() != kernel.getWarps())
    return emitOpError() << "and those before it must have the kernel's "
                         << kernel.getWarps() << " warps";
  if (next && !getRegisters() != !next.getRegisters())
    return emitOpError("and the next must both have registers, or neither");
  if (!getRegisters())
    return success();
  if (getWarps() % 4 || *getRegisters() % 8 || *getRegisters() < 24 ||
      kernel.getTarget() != "sm_90a")
    return emitOpError("gives registers in eights, from 24 up, to warpgroups "
                       "of sm_90a");
  int64_t total = 0;
  for (RoleOp role : kernel.getOps<RoleOp>())
    total += int64_t(role.getWarps() * role.getRegisters().value_or(0));
  if (total > int64_t(kernel.getWarps()) * kernel.getRegistersAtStart())
    return emitOpError("and the others ask for more registers than they have");
  return success();
}

LogicalResult ElectOp::verify() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  auto role = (*this)->getParentOfType<RoleOp>();
  if (kernel && getWarp() - (role ? role.getFirstWarp() : 0) >=
                    (role ? role.getWarps() : kernel.getWarps()))
    return emitOpError("names a warp that never comes here");
  return success();
}

void PositionOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getResult(), stringifyPosition(getKind()));
}

void PlaceOp::getAsmResultNames(OpAsmSetValueNameFn setName) {
  setName(getMatrix(), "matrix");
  setName(getRow(), "row");
  setName(getColumn(), "column");
}

//===----------------------------------------------------------------------===//
// Barriers and rings
//===----------------------------------------------------------------------===//

static LogicalResult verifyPeers(Operation *op, uint64_t peers) {
  auto kernel = op->getParentOfType<KernelOp>();
  if (kernel && peers > 1 && peers != kernel.getCluster())
    return op->emitOpError("must reach one block, or all of its cluster");
  return success();
}

LogicalResult InitBarriersOp::verify() {
  if (getOffset() % kBarrierBytes ||
      llvm::any_of(getArrivals(), [](int64_t n) { return n < 1 || n >> 20; }))
    return emitOpError(
        "needs an offset of whole barriers, and arrivals for each");
  return verifyElected(*this);
}

LogicalResult ArriveOp::verify() {
  if (bool(getBytes()) + getCopies() + (getPeers() > 1) > 1)
    return emitOpError("takes only one of bytes, copies and peers");
  if (isElected(*this) && (getCopies() || getPeers() > 1))
    return emitOpError("needs a whole warp for copies or peers");
  return verifyPeers(*this, getPeers());
}

LogicalResult RingOp::verify() {
  if (getBarriers().value_or(0) % kBarrierBytes)
    return emitOpError("needs an offset of whole barriers");
  return verifyPeers(*this, getSharers());
}

static LogicalResult verifyHasBarriers(Operation *op) {
  auto ring = op->getOperand(0).getDefiningOp<RingOp>();
  if (!ring || !ring.getBarriers())
    return op->emitOpError("needs a ring with barriers");
  return success();
}

LogicalResult InitOp::verify() {
  return failure(failed(verifyHasBarriers(*this)) ||
                 failed(verifyElected(*this)));
}
LogicalResult AcquireOp::verify() { return verifyHasBarriers(*this); }
LogicalResult AwaitOp::verify() { return verifyHasBarriers(*this); }
LogicalResult ReleaseOp::verify() { return verifyHasBarriers(*this); }

LogicalResult StageOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                        Adaptor adaptor,
                                        SmallVectorImpl<Type> &types) {
  auto ring = dyn_cast<RingType>(adaptor.getRing().getType());
  if (ring)
    llvm::append_range(types, ring.getTiles());
  return success(bool(ring));
}

} // namespace mlir::bmm::tile
