//===- ComputeOps.cpp - Ops that compute fragments ------------------------===//

#include "dialect/tile/Grid.h"
#include "dialect/tile/Ops.h"
#include "mlir/IR/Matchers.h"

namespace mlir::bmm::tile {

//===----------------------------------------------------------------------===//
// Element by element
//===----------------------------------------------------------------------===//

LogicalResult IotaOp::verify() {
  if (!getType().getElement().isInteger(32))
    return emitOpError("gives i32");
  return success();
}

LogicalResult MapOp::verify() {
  if (getResults().empty())
    return emitOpError("needs a result");
  FragmentType whole = getFragmentType(getResult(0));
  auto fits = [&](Value value, bool repeats) {
    FragmentType type = getFragmentType(value);
    repeats &= whole.getSpread() != Spread::Dealt;
    return type.getLayout() == whole.getLayout() &&
           (type.getRows() == whole.getRows() ||
            (repeats && type.getRows() == 1)) &&
           (type.getColumns() == whole.getColumns() ||
            (repeats && type.getColumns() == 1));
  };
  if (!llvm::all_of(getResults(), [&](Value v) { return fits(v, false); }) ||
      !llvm::all_of(getInputs(), [&](Value v) {
        return isa<PointerType>(v.getType()) || fits(v, true);
      }))
    return emitOpError("needs fragments of one shape and layout");
  return success();
}

LogicalResult verifyRegion(Region &region, ValueRange operands,
                           TypeRange results) {
  if (failed(verifyScalarRegion(
          region, llvm::map_to_vector(operands, tile::getArgumentType),
          results)))
    return failure();
  for (Value argument : region.getArguments())
    if (countIndexed(argument) && !countReached(argument))
      return region.getParentOp()->emitOpError()
             << "may reach past the first " << kMaxCodes
             << " elements of a table";
  return success();
}

LogicalResult MapOp::verifyRegions() {
  return tile::verifyRegion(
      getRegion(), getInputs(),
      llvm::map_to_vector(getResults(), tile::getArgumentType));
}

LogicalResult ReduceOp::verify() {
  FragmentType type = getValue().getType();
  if (!isa<Float32Type, Float64Type>(type.getElement()) ||
      type.getSpread() == Spread::Dealt)
    return emitOpError("reduces f32 or f64, in any layout but dealt");
  if (type.getSpread() <= Spread::Wgmma && type.getColumns() > 8 &&
      getType() == type.with(type.getRows(), 8))
    return success();
  if (getType() == type || (getType() != type.with(type.getRows(), 1) &&
                            getType() != type.with(1, type.getColumns())))
    return emitOpError("gives one column or one row of its operand");
  if (getType().getRows() != type.getRows() &&
      type.getSpread() == Spread::Wgmma)
    return emitOpError("cannot combine the rows of several warps");
  return success();
}

LogicalResult ExtremeOp::verify() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  if (getCombiner() == Combiner::Add ||
      (kernel && parseTargetName(kernel.getTarget()) < 80))
    return emitOpError("takes the max or the min, from sm_80 on");
  return success();
}

LogicalResult PinOp::verify() {
  if (getType().getElement().getIntOrFloatBitWidth() < 16)
    return emitOpError("needs elements of 16 bits or more");
  return success();
}

//===----------------------------------------------------------------------===//
// Chunks
//===----------------------------------------------------------------------===//

/// Whether each thread's lines repeat those of `chunk`.
static bool repeats(const Lines &whole, const Lines &chunk) {
  if (whole.lanes != chunk.lanes || whole.laneStride != chunk.laneStride ||
      whole.count % chunk.count)
    return false;
  return llvm::all_of(llvm::seq(whole.count), [&](int64_t index) {
    int64_t own = index % chunk.count;
    return whole.getOffset(index) ==
           whole.getOffset(index - own) + chunk.getOffset(own);
  });
}

static LogicalResult verifyChunk(Operation *op, FragmentType whole,
                                 FragmentType chunk) {
  if (whole.getElement() == chunk.getElement() &&
      whole.getSpread() != Spread::Dealt &&
      chunk.getSpread() != Spread::Dealt) {
    Grid all(whole), own(chunk);
    if (repeats(all.rows, own.rows) && repeats(all.columns, own.columns) &&
        all.columns.run == own.columns.run && all.warpStride >= own.warpStride)
      return success();
  }
  return op->emitOpError() << chunk << " is no chunk of " << whole;
}

LogicalResult SliceOp::verify() {
  if (getWholes().empty() || getWholes().size() != getChunks().size())
    return emitOpError("gives a chunk for each of its fragments");
  std::optional<int64_t> count;
  for (auto [whole, chunk] : llvm::zip(getWholes(), getChunks())) {
    if (failed(
            verifyChunk(*this, getFragmentType(whole), getFragmentType(chunk))))
      return failure();
    int64_t own =
        Grid(getFragmentType(whole)).countChunks(Grid(getFragmentType(chunk)));
    if (std::exchange(count, own).value_or(own) != own)
      return emitOpError("needs as many chunks in each fragment");
  }
  if (APInt number;
      matchPattern(getNumber(), m_ConstantInt(&number)) && number.uge(*count))
    return emitOpError() << "has only " << *count << " chunks";
  return success();
}

LogicalResult JoinOp::verify() {
  FragmentType chunk = getFragmentType(getChunks().front());
  if (failed(verifyChunk(*this, getType(), chunk)))
    return failure();
  if (int64_t count = Grid(getType()).countChunks(Grid(chunk));
      count != std::ssize(getChunks()))
    return emitOpError() << "needs " << count << " chunks";
  return success();
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

/// What both kinds of product need. `depth` is the K of one instruction.
template <typename Op>
static LogicalResult verifyProduct(Op op, FragmentType sums, int64_t depth,
                                   std::optional<int64_t> from = {}) {
  Shape lhs = getShape(op.getLhs()), rhs = getShape(op.getRhs());
  if (from && (isa<SharedType>(op.getLhs().getType()) || *from % depth ||
               *from + lhs.columns > rhs.rows))
    return op.emitOpError() << "needs a fragment that lies within the rhs's K, "
                               "from a multiple of "
                            << depth;
  if ((!from && lhs.columns != rhs.rows) || lhs.columns % depth)
    return op.emitOpError()
           << "needs factors of one K, which is a multiple of " << depth;
  if (lhs.rows < sums.getRows() || rhs.columns < sums.getColumns())
    return op.emitOpError("has more sums than its factors give");
  if (lhs.element != rhs.element && !(isFp8(lhs.element) && isFp8(rhs.element)))
    return op.emitOpError("needs factors of one type");
  auto held = dyn_cast<FragmentType>(op.getLhs().getType());
  if (held &&
      (held.getLayout() != sums.getLayout() || !isHalf(lhs.element) ||
       lhs.rows != sums.getRows() || !matchPattern(op.getRow(), m_Zero())))
    return op.emitOpError("needs all of an lhs in registers, in 16 bits and "
                          "the layout of its sums");
  return success();
}

LogicalResult DotOp::verify() {
  FragmentType sums = getType();
  auto lhs = dyn_cast<SharedType>(getLhs().getType());
  SharedType rhs = getRhs().getType();
  if (rhs.getSwizzle() || rhs.getLineBytes() % 16 ||
      (lhs && (lhs.getSwizzle() || lhs.getLineBytes() % 16)))
    return emitOpError("needs tiles with a pitch of whole 16 bytes");
  if (sums.getSpread() == Spread::Fma) {
    if (!lhs || !lhs.getTransposed() || rhs.getTransposed() ||
        rhs.getElementBytes() < 4 || rhs.getElement() != sums.getElement() ||
        sums.getLayout().step > 1 ||
        std::min(sums.getRows(), sums.getColumns()) == 1)
      return emitOpError(
          "needs for fma tiles of the sums' type, of 32 bits or more, "
          "with lines along M and N");
    return verifyProduct(*this, sums, 1);
  }
  auto kernel = (*this)->getParentOfType<KernelOp>();
  if (sums.getSpread() != Spread::Mma || !sums.getElement().isF32() ||
      !isHalf(rhs.getElement()) || sums.getRows() % 16 ||
      sums.getColumns() % 16 ||
      (kernel && parseTargetName(kernel.getTarget()) < 80))
    return emitOpError("needs fma sums or, from sm_80 on, blocks of 16x16 mma "
                       "sums of f32 and factors of 16 bits");
  return verifyProduct(*this, sums, 16);
}

LogicalResult DotRowsOp::verify() {
  FragmentType lhs = getLhs().getType(), rhs = getRhs().getType();
  auto kernel = (*this)->getParentOfType<KernelOp>();
  if (lhs.getSpread() != Spread::Mma || !isHalf(lhs.getElement()) ||
      rhs != lhs.with(rhs.getRows(), lhs.getColumns()) ||
      (lhs.getRows() | lhs.getColumns() | rhs.getRows()) % 16 ||
      getType() != lhs.with(lhs.getRows(), rhs.getRows())
                       .with(Float32Type::get(getContext())) ||
      (kernel && parseTargetName(kernel.getTarget()) < 80))
    return emitOpError(
        "needs, from sm_80 on, mma fragments of 16 bits with equal "
        "columns, in blocks of 16x16, and gives f32");
  return success();
}

LogicalResult DotAsyncOp::verify() {
  auto lhs = dyn_cast<SharedType>(getLhs().getType());
  SharedType rhs = getRhs().getType();
  FragmentType sums = getType().getFragment();
  Type element = rhs.getElement();
  bool bytes = element.isInteger(8);
  if (!(bytes || isFp8(element) || isHalf(element) || element.isF32()) ||
      bytes != sums.getElement().isInteger())
    return emitOpError("sums i8 in i32, and floats of up to 32 bits in f32");
  if (bytes && sums.getColumns() % 16 && sums.getColumns() > 32)
    return emitOpError("needs a multiple of 16 columns for i8");
  if (!rhs.getSwizzle() || (lhs && !lhs.getSwizzle()))
    return emitOpError("needs swizzled tiles");
  if (!isHalf(element) &&
      (!rhs.getTransposed() || (lhs && lhs.getTransposed())))
    return emitOpError("needs lines along K, but for factors of 16 bits");
  return verifyProduct(*this, sums, 32 / rhs.getElementBytes(), getFrom());
}

LogicalResult WaitOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                       Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  for (Type type : adaptor.getSums().getTypes()) {
    auto pending = dyn_cast<PendingType>(type);
    if (!pending)
      return failure();
    types.push_back(pending.getFragment());
  }
  return success();
}

} // namespace mlir::bmm::tile
