//===- Reductions.cpp - Reductions that join a neighbour ------------------===//

#include "passes/schedule/Reductions.h"

#include "mlir/IR/IRMapping.h"
#include "passes/fuse/Group.h"
#include "passes/schedule/Merger.h"
#include "passes/schedule/Scheduler.h"

using namespace mlir;
using namespace mlir::bmm;

static bool isOpen(FusedOp op) {
  return op && !op.getSchedule() && !op.getParts() && !op.getUpdated() &&
         !findWithin(*op.getBody());
}

static bool isRowOp(FusedOp op) {
  return op.getFactors().empty() && !op.isChain() &&
         !op.getBody()->getOps<AcrossOp>().empty();
}

/// A tap would have to stay its last result.
static bool isBraid(FusedOp op) {
  std::optional<Braid> braid =
      isOpen(op) && op.isChain() ? Braid::match(*op.getBody()) : std::nullopt;
  return braid && !braid->tapped;
}

static bool isLoneSum(FusedOp op) {
  Block &body = *op.getBody();
  return op.getFactors().size() == 1 && op.getInputs().empty() &&
         op.getNumResults() == 1 && op.findSummedLoop() &&
         body.getArgument(0).getType().isF32() &&
         skipFloatCasts(body.back().getOperand(0)) == body.getArgument(0);
}

static bool hasShortRows(FusedOp op) {
  auto all = op.getBody()->getOps<AcrossOp>();
  return isRowOp(op) && !op.hasFolds() &&
         WithinOp::isLength(
             op.getStaticSizes()[(*all.begin()).getLoops()[0]]) &&
         llvm::all_of(all,
                      [](AcrossOp each) { return each.getType().isF32(); });
}

static bool isGuest(FusedOp op) {
  return isOpen(op) && (isLoneSum(op) || hasShortRows(op)) &&
         llvm::all_of(op.getLoopMaps(), isPlain);
}

/// The ops that write what `guest` reads, and then the row ops that read it
/// too.
static SmallVector<FusedOp> findHosts(FusedOp guest, ShapeAnalysis &shapes) {
  llvm::SetVector<Operation *> near;
  for (Value operand : guest.getOperands())
    near.insert(shapes.getLayout(operand).buffer.getDefiningOp());
  bool sums = isLoneSum(guest);
  SmallVector<OpOperand *> reads;
  if (sums)
    collectReads(skipViews(guest.getOperand(0)), reads);
  for (OpOperand *use : reads)
    if (auto op = dyn_cast<FusedOp>(use->getOwner()); op && isRowOp(op))
      near.insert(op);
  SmallVector<FusedOp> hosts;
  for (Operation *each : near)
    if (auto op = dyn_cast_or_null<FusedOp>(each);
        isOpen(op) && op->getBlock() == guest->getBlock() &&
        (isRowOp(op) ? sums || !op.hasFolds()
         : sums      ? isBraid(op) && guest.getPrologue().empty()
                     : op.isProduct() && !op.hasFolds()))
      hosts.push_back(op);
  return hosts;
}

/// Where a sum is down the rows of a concat of braids' results, as for a packed
/// projection's bias, each part gets its own. Returns the sums.
static SmallVector<FusedOp> sumEachPart(FusedOp op, ShapeAnalysis &shapes) {
  Value factor = op.getOperand(0);
  Layout layout = shapes.getLayout(factor);
  auto concat = layout.buffer.getDefiningOp<ConcatOp>();
  if (!concat || !isLoneSum(op) || !op.getPrologue().empty() ||
      op.getNumLoops() != 2 || getTensorType(factor).getRank() != 2 ||
      op.getLoopMaps()[0].getResult(0) !=
          getAffineDimExpr(*op.findSummedLoop(), op.getContext()) ||
      !shapes.isDense(factor) ||
      shapes.getVolume(factor) != shapes.getVolume(concat) ||
      !llvm::all_of(concat.getParts(), [&](Value part) {
        return isBraid(shapes.getLayout(part).buffer.getDefiningOp<FusedOp>());
      }))
    return {op};
  Extents whole = shapes.getSizes(concat);
  AffineExpr rows = shapes.getSizes(factor)[0];
  auto lead = int64_t(concat.getDimension());
  while (lead &&
         getVolume(ArrayRef(whole).take_front(lead), op.getContext()) != rows)
    --lead;
  if (!lead)
    return {op};

  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<FusedOp> sums;
  SmallVector<Value> parts;
  Type element = getTensorType(op.getResult(0)).getElementType();
  for (Value part : concat.getParts()) {
    Extents kept(llvm::drop_begin(shapes.getSizes(part), lead));
    AffineExpr columns = getVolume(kept, b.getContext());
    AffineMap map = op.getLoopMaps()[0];
    auto sum =
        FusedOp::create(b, RankedTensorType::get(getShape(columns), element),
                        shapes.reshape(b, part, {rows, columns}), ValueRange(),
                        ValueRange(), {map, map.dropResult(0)});
    sum.setCombiner(op.getCombiner());
    IRMapping copies;
    op.getRegion().cloneInto(&sum.getRegion(), copies);
    (void)shapes.visit(sum);
    sums.push_back(sum);
    parts.push_back(shapes.reshape(b, sum.getResult(0), kept));
  }
  Value all = shapes.create<ConcatOp>(
      b,
      RankedTensorType::get(getShape(ArrayRef(whole).drop_front(lead)),
                            element),
      parts, concat.getDimension() - lead);
  shapes.replace(op.getResult(0), shapes.reshapeLike(b, all, op.getResult(0)));
  op.erase();
  return sums;
}

static bool join(FusedOp host, FusedOp guest, ShapeAnalysis &shapes,
                 const Target &target) {
  Merger merger(host, guest, shapes);
  FusedOp merged = merger.build();
  if (!merged || !Group::fits(merged.getBody()->getOperations().size(),
                              merged.getNumOperands(), merged.getNumResults(),
                              merged.getNumLoops() + merged.getNumResults(),
                              merged.getNumSums()))
    return false;
  auto time = [&](FusedOp op) {
    SmallVector<Candidate> ranked = Scheduler(op, shapes, target).rank();
    return ranked.empty() ? INFINITY : ranked[0].microseconds;
  };
  // Fission weighs a braid's folds, and would give the guest back as it was.
  if (!host.isChain() && time(merged) >= time(host) + time(guest))
    return false;
  merger.commit();
  return true;
}

LogicalResult bmm::joinReductions(func::FuncOp function, const Target &target) {
  if (function.isExternal())
    return success();
  auto found = llvm::filter_to_vector(function.getOps<FusedOp>(), isGuest);
  ShapeAnalysis shapes(function);
  if (found.empty() || failed(shapes.run()))
    return success(found.empty());
  // The new ops stand earlier than their guests did.
  if (!llvm::all_of(shapes.getSymbols(), [](ShapeAnalysis::Symbol symbol) {
        return isa<BlockArgument>(symbol.source);
      }))
    return success();
  llvm::SetVector<FusedOp> guests;
  for (FusedOp op : llvm::reverse(found))
    if (!llvm::is_contained(shapes.getLoopSizes(op), 0))
      guests.insert_range(sumEachPart(op, shapes));
  while (!guests.empty()) {
    FusedOp guest = guests.pop_back_val();
    for (FusedOp host : findHosts(guest, shapes))
      if (join(host, guest, shapes, target)) {
        guests.remove(host);
        break;
      }
  }
  // A reshape would keep a result from being written where it belongs.
  eraseUnusedViews(function.front());
  return success();
}
