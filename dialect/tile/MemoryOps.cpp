//===- MemoryOps.cpp - Ops that move tiles --------------------------------===//

#include "dialect/tile/Grid.h"
#include "dialect/tile/Ops.h"

namespace mlir::bmm::tile {

static LogicalResult verifySameElement(Operation *op, Type from, Type to) {
  if (from != to)
    return op->emitOpError() << "cannot move " << from << " as " << to;
  return success();
}

//===----------------------------------------------------------------------===//
// Global memory and registers
//===----------------------------------------------------------------------===//

LogicalResult IntegersOp::verify() {
  auto isRead = [](OpOperand &use) {
    return isa<ViewOp>(use.getOwner()) &&
           llvm::all_of(use.getOwner()->getUsers(),
                        llvm::IsaPred<LoadOp, RequestOp, LoaderOp>);
  };
  if (!getType().getElement().isInteger(64) ||
      !llvm::all_of(getResult().getUses(), isRead))
    return emitOpError("gives i64 to views that are only read");
  return success();
}

LogicalResult ViewOp::verify() {
  size_t dynamic = llvm::count(getType().getStrides(), ShapedType::kDynamic);
  if (!llvm::equal(getStrides().getTypes(),
                   SmallVector<Type>(dynamic, getType().getIndexType())))
    return emitOpError("needs a stride of its index type for each ?");
  return success();
}

LogicalResult LoadOp::verify() {
  return verifySameElement(*this, getView().getType().getElement(),
                           getType().getElement());
}

LogicalResult RequestOp::verify() {
  return verifySameElement(*this, getView().getType().getElement(),
                           getType().getFragment().getElement());
}

LogicalResult StoreOp::verify() {
  if (getView().getType().getRemap() && getValue().getType().getColumns() != 1)
    return emitOpError("cannot write several columns through a remap");
  return verifySameElement(*this, getValue().getType().getElement(),
                           getView().getType().getElement());
}

LogicalResult PrefetchOp::verify() {
  if (!llvm::is_contained(getView().getType().getStrides(), 1))
    return emitOpError("needs a view with a stride of 1");
  return success();
}

template <typename Op>
static LogicalResult verifyRelay(Op op) {
  FragmentType type = op.getValue().getType();
  int64_t bytes = getByteWidth(type.getElement());
  if (type.getSpread() == Spread::Dealt || bytes < 4 ||
      Grid(type).rows.count * Grid(type).columns.count * bytes % 16)
    return op.emitOpError("needs whole 16 bytes of sums in each thread");
  if (!op.getFlags().getType().getElement().isInteger(32))
    return op.emitOpError("needs flags of i32");
  return success();
}

LogicalResult HandOnOp::verify() { return verifyRelay(*this); }
LogicalResult TakeOverOp::verify() { return verifyRelay(*this); }

//===----------------------------------------------------------------------===//
// Shared memory and registers
//===----------------------------------------------------------------------===//

static LogicalResult verifyFits(Operation *op, FragmentType fragment,
                                SharedType tile) {
  if (fragment.getRows() > tile.getShape().rows ||
      fragment.getColumns() > tile.getShape().columns)
    return op->emitOpError("has a fragment that is larger than its tile");
  if (tile.getElement().isInteger(1))
    return op->emitOpError("cannot keep i1 in shared memory");
  return verifySameElement(op, fragment.getElement(), tile.getElement());
}

LogicalResult ReadOp::verify() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  if (getPeer() && kernel && kernel.getCluster() == 1)
    return emitOpError("reads another block, but the kernel has no cluster");
  RemapAttr remap = getRemapAttr();
  if (!remap)
    return verifyFits(*this, getType(), getTile().getType());
  auto [rows, columns, element] = getType().getShape();
  Shape whole = getTile().getType().getShape();
  if (remap.getMap().getValue().getNumDims() != 2 || getPeer() ||
      getType().getSpread() > Spread::Wgmma ||
      !remap.getDigits(0).isDenseOver(rows) ||
      !remap.getDigits(1).isDenseOver(columns) ||
      remap.getDigits(0).getExtent(rows) > whole.rows ||
      remap.getDigits(1).getExtent(columns) > whole.columns)
    return emitOpError("remaps a fragment on tensor cores to a dense part of "
                       "its own block's tile, by powers of two");
  return verifySameElement(*this, element, whole.element);
}

LogicalResult WriteOp::verify() {
  return verifyFits(*this, getValue().getType(), getTile().getType());
}

static LogicalResult verifyScalars(Operation *op, SharedType tile,
                                   ValueRange values) {
  if (tile.getShape() != Shape{1, int64_t(values.size()),
                               IntegerType::get(op->getContext(), 32)} ||
      tile.getTransposed())
    return op->emitOpError() << "needs a row of " << values.size() << " i32";
  return success();
}

LogicalResult PutOp::verify() {
  if (failed(verifyElected(*this)))
    return failure();
  return verifyScalars(*this, getTile().getType(), getValues());
}

LogicalResult GetOp::verify() {
  return verifyScalars(*this, getTile().getType(), getValues());
}

LogicalResult CutOp::verify() {
  SharedType table = getTable().getType();
  if (!getEnds().getType().getElement().isInteger(32) ||
      !table.getElement().isInteger(32) || table.getTransposed() ||
      table.getLength() != 2 || table.getPitch() != 2)
    return emitOpError("needs ends of i32, and a table of pairs of those");
  return success();
}

LogicalResult AnchorOp::verify() {
  SharedType slots = getSlots().getType();
  if (getValues().empty() || slots.getSwizzle() || slots.countLines() != 1 ||
      !llvm::all_of(getValues(), [&](Value value) {
        FragmentType type = getFragmentType(value);
        return type.getElement() == slots.getElement() &&
               slots.getElementBytes() >= 4 &&
               type.getLayout().threads <= slots.getLength();
      }))
    return emitOpError(
        "needs fragments of 32 bits or more, and a line with one "
        "such element for each thread");
  return success();
}

//===----------------------------------------------------------------------===//
// TMA
//===----------------------------------------------------------------------===//

static LogicalResult verifyCoordinates(Operation *op, size_t given,
                                       int64_t rank) {
  if (int64_t(given) != rank)
    return op->emitOpError() << "needs " << rank << " coordinates";
  return success();
}

static LogicalResult verifyBoxes(Operation *op, TensorMapType map,
                                 SharedType tile, int64_t boxes) {
  Shape box = map.getBox();
  if (failed(verifySameElement(op, box.element, tile.getElement())))
    return failure();
  if (box.columns * tile.getElementBytes() != tile.getSwizzle())
    return op->emitOpError("needs a tile whose slabs are as wide as a box");
  if (box.rows > tile.countLines() || boxes * box.columns > tile.getLength())
    return op->emitOpError("has boxes that are larger than its tile");
  return success();
}

LogicalResult TmaLoadOp::verify() {
  TensorMapType map = getMap().getType();
  return failure(failed(verifyCoordinates(*this, getCoordinates().size(),
                                          map.getRank())) ||
                 failed(verifyBoxes(*this, map, getTile().getType(),
                                    int64_t(getBoxes()))) ||
                 failed(verifyElected(*this)));
}

LogicalResult TmaPrefetchOp::verify() {
  if (!getCoordinates().empty() &&
      failed(verifyCoordinates(*this, getCoordinates().size(),
                               getMap().getType().getRank())))
    return failure();
  return verifyElected(*this);
}

LogicalResult TmaStoreOp::verify() {
  if (getTiles().size() != getMaps().size())
    return emitOpError("needs a map for each tile");
  int64_t ranks = 0;
  for (auto [tile, each] : llvm::zip(getTiles(), getMaps())) {
    auto map = cast<TensorMapType>(each.getType());
    if (failed(verifyBoxes(*this, map, cast<SharedType>(tile.getType()), 1)))
      return failure();
    ranks += map.getRank();
  }
  return verifyCoordinates(*this, getCoordinates().size(), ranks);
}

//===----------------------------------------------------------------------===//
// Loaders
//===----------------------------------------------------------------------===//

/// Whether a loader's threads move elements that are adjacent in its tile too.
static bool keepsOrder(LoaderOp loader) {
  return (loader.movesAlongSteps() == loader.getDown()) ==
         loader.getTile().getTransposed();
}

LogicalResult LoaderOp::verify() {
  Shape shape = getTile().getShape();
  auto width = int64_t(getWidth());
  int64_t line = movesAlongSteps() == getDown() ? shape.rows : shape.columns;
  if (!llvm::isPowerOf2_64(width) || line % width)
    return emitOpError("needs a width that is a power of two, and divides a "
                       "line of the view in its tile");
  if (getTile().getLineBytes() %
          std::min<int64_t>(width * getTile().getElementBytes(), 16) &&
      keepsOrder(*this))
    return emitOpError("needs a pitch of whole vectors");
  for (Value other : getModifiers())
    if (auto view = dyn_cast<ViewType>(other.getType());
        view && view.getWide() != getView().getType().getWide())
      return emitOpError("needs views of one index type");
  if (getIndices() && (!getIndices().getType().getElement().isInteger(32) ||
                       !movesAlongSteps() || getLast()))
    return emitOpError("gathers lines that are not skewed, by indices of i32");
  if (getLast() &&
      (width != 8 || !isHalf(shape.element) || !keepsOrder(*this) ||
       !llvm::is_contained(getView().getType().getStrides(), 1) || line > 256 ||
       getDepth() % 16 || getTile().getPitch() < line + 8 ||
       shape.rows * shape.columns < width * kWarpSize * int64_t(getWarps())))
    return emitOpError("skews contiguous lines of up to 256 16-bit elements, "
                       "8 for each thread, into a tile with room for 8 more");
  return success();
}

LogicalResult LoaderOp::verifyRegions() {
  SmallVector<Value> arguments = {getView()};
  llvm::append_range(arguments, getModifiers());
  Type kept = getView().getType().getElement(), wanted = getTile().getElement();
  if (!getRegion().empty()) {
    Operation *yield = &getRegion().front().back();
    kept = yield->getNumOperands() ? yield->getOperand(0).getType() : wanted;
    if (failed(tile::verifyRegion(getRegion(), arguments, kept)))
      return failure();
  } else if (arguments.size() > 1 || getView().getType().getRemap()) {
    return emitOpError("needs a region for its further views");
  }
  if (kept != wanted && !(kept.isInteger(8) && wanted.isInteger(32)) &&
      (!isArithmeticFloat(wanted) || kept.isInteger(1) ||
       (getByteWidth(kept) > 1 && !isa<FloatType>(kept)) ||
       getByteWidth(kept) >= getByteWidth(wanted)))
    return emitOpError() << "cannot widen " << kept << " to " << wanted;
  return success();
}

/// The op's loader, if it has one and that is for `tile`.
static LoaderOp findLoader(Operation *op, Value tile = {}) {
  auto loader = op->getOperand(0).getDefiningOp<LoaderOp>();
  if (loader && (!tile || loader.getTile() == tile.getType()))
    return loader;
  op->emitOpError("needs the tile.loader of such a tile");
  return {};
}

LogicalResult CopyOp::verify() {
  LoaderOp loader = findLoader(*this, getTile());
  if (!loader)
    return failure();
  ViewType view = loader.getView().getType();
  auto width = int64_t(loader.getWidth());
  int64_t bytes = width * getByteWidth(view.getElement());
  auto kernel = (*this)->getParentOfType<KernelOp>();
  if (!loader.getRegion().empty() || bytes < 4 || bytes > 16 ||
      (width > 1 && !keepsOrder(loader)) ||
      (width > view.getVector() && !loader.getLast()) ||
      (kernel && parseTargetName(kernel.getTarget()) < 80))
    return emitOpError("moves aligned vectors of 4 to 16 bytes as they are, "
                       "from sm_80 on");
  return verifySameElement(*this, view.getElement(),
                           loader.getTile().getElement());
}

LogicalResult SettleOp::verify() {
  LoaderOp loader = findLoader(*this, getTile());
  if (loader && !loader.getLast())
    return emitOpError("needs a skewed loader");
  return success(bool(loader));
}

LogicalResult FetchOp::verify() {
  LoaderOp loader = findLoader(*this);
  if (loader && loader.getLast())
    return emitOpError("cannot fetch skewed lines; copy them");
  return success(bool(loader));
}

/// Whether all that may reach `cargo` was fetched by `loader`.
static bool isFetchedBy(Value cargo, Value loader) {
  llvm::SetVector<Value> sources;
  sources.insert(cargo);
  for (size_t next = 0; next < sources.size(); ++next) {
    Value source = sources[next];
    Operation *op = source.getDefiningOp();
    if (auto fetch = dyn_cast_or_null<FetchOp>(op)) {
      if (fetch.getLoader() != loader)
        return false;
      continue;
    }
    auto branch = dyn_cast<RegionBranchOpInterface>(
        op ? op : source.getParentBlock()->getParentOp());
    if (!branch)
      return false;
    unsigned index = op ? cast<OpResult>(source).getResultNumber()
                        : cast<BlockArgument>(source).getArgNumber() - 1;
    if (auto loop = dyn_cast<scf::ForOp>(*branch))
      sources.insert(loop.getInitArgs()[index]);
    for (Region &region : branch->getRegions())
      if (Operation &end = region.front().back(); index < end.getNumOperands())
        sources.insert(end.getOperand(index));
  }
  return true;
}

LogicalResult DeliverOp::verify() {
  if (!findLoader(*this, getTile()))
    return failure();
  if (!isFetchedBy(getCargo(), getLoader()))
    return emitOpError("needs cargo that its own loader has fetched");
  return success();
}

} // namespace mlir::bmm::tile
