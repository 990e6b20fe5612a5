//===- Shapes.cpp - Symbolic sizes and strides ----------------------------===//

#include "passes/analysis/Shapes.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "passes/analysis/Target.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

AffineExpr ShapeAnalysis::constant(int64_t value) {
  return getAffineConstantExpr(value, function.getContext());
}

AffineExpr ShapeAnalysis::addSymbol(Symbol symbol) {
  symbols.push_back(symbol);
  return getAffineSymbolExpr(symbols.size() - 1, function.getContext());
}

void ShapeAnalysis::bind(BlockArgument argument, ArrayRef<int64_t> shape) {
  sizes[argument] = getAffineConstantExprs(shape, function.getContext());
}

Extents ShapeAnalysis::getSizes(Value tensor) {
  auto [it, unseen] = sizes.try_emplace(tensor);
  if (unseen)
    for (auto [dim, size] : llvm::enumerate(getTensorType(tensor).getShape()))
      it->second.push_back(ShapedType::isDynamic(size)
                               ? addSymbol({tensor, unsigned(dim)})
                               : constant(size));
  return it->second;
}

AffineExpr ShapeAnalysis::getIndex(OpFoldResult index) {
  if (std::optional<int64_t> value = getConstantIntValue(index))
    return constant(*value);
  auto [it, unseen] = indices.try_emplace(cast<Value>(index));
  if (unseen)
    it->second = addSymbol({it->first});
  return it->second;
}

Extents ShapeAnalysis::getIndices(ArrayRef<OpFoldResult> list) {
  return llvm::map_to_vector(
      list, [&](OpFoldResult index) { return getIndex(index); });
}

bool ShapeAnalysis::requireEqual(Operation *op, AffineExpr lhs,
                                 AffineExpr rhs) {
  if (lhs == rhs)
    return true;
  if (getConstant(lhs) && getConstant(rhs))
    return false;
  guards.push_back({lhs, rhs, op});
  return true;
}

bool ShapeAnalysis::requireAtMost(Operation *op, AffineExpr lhs,
                                  AffineExpr rhs) {
  if (lhs == rhs || (getConstant(lhs) && getConstant(rhs)))
    return getConstant(lhs) <= getConstant(rhs);
  if (!isa<AffineSymbolExpr>(rhs) || getConstant(lhs).value_or(2) > 1)
    guards.push_back({lhs, rhs, op, /*atMost=*/true});
  return true;
}

/// Refuses a tensor that is too large for its offsets to be computed safely.
static LogicalResult checkSizes(Value tensor, ArrayRef<AffineExpr> sizes) {
  constexpr double kMaxElements = 0x1p48;
  double elements = 1;
  for (AffineExpr size : sizes) {
    int64_t value = getConstant(size).value_or(1);
    if (value < 0)
      return emitError(tensor.getLoc()) << "a size is negative: " << value;
    elements *= double(std::max<int64_t>(value, 1));
  }
  if (elements > kMaxElements)
    return emitError(tensor.getLoc())
           << tensor.getType() << " has more than 2^48 elements";
  return success();
}

LogicalResult ShapeAnalysis::setSizes(Value result,
                                      ArrayRef<AffineExpr> dynamic) {
  Extents shape;
  for (int64_t size : getTensorType(result).getShape())
    shape.push_back(ShapedType::isDynamic(size) ? dynamic.consume_front()
                                                : constant(size));
  return checkSizes(result, sizes[result] = shape);
}

void ShapeAnalysis::readExtents(BlockArgument argument) {
  auto attr = function.getArgAttrOfType<AffineMapAttr>(argument.getArgNumber(),
                                                       BMMDialect::kExtents);
  if (!attr)
    return;
  hasExtents = true;
  Extents given = getSizes(argument);
  for (auto [size, stated] :
       llvm::zip(sizes[argument], attr.getValue().getResults()))
    if (!getConstant(size)) {
      AffineExpr own = std::exchange(size, stated.replaceSymbols(given));
      requireEqual(function, own, size);
    }
}

LogicalResult ShapeAnalysis::run() {
  if (function.isExternal())
    return success();
  for (BlockArgument argument : function.getArguments()) {
    if (!isa<RankedTensorType>(argument.getType()))
      continue;
    readExtents(argument);
    if (failed(checkSizes(argument, getSizes(argument))))
      return failure();
  }
  size_t known = symbols.size(), stated = guards.size();
  if (failed(visitAll()))
    return failure();
  if (symbols.size() != known || !solveGuards(stated))
    return success();
  return visitAll();
}

LogicalResult ShapeAnalysis::visitAll() {
  return failure(
      function.walk([&](Operation *op) -> WalkResult { return visit(op); })
          .wasInterrupted());
}

/// The highest symbol in `extent`, or -1.
static int getLastSymbol(AffineExpr extent) {
  int last = -1;
  extent.walk([&](AffineExpr part) {
    if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
      last = std::max(last, int(symbol.getPosition()));
  });
  return last;
}

bool ShapeAnalysis::solveGuards(size_t first) {
  SmallVector<Guard> found(llvm::drop_begin(guards, first));
  DenseSet<AffineExpr> unknowns;
  for (Value argument : function.getArguments())
    for (AffineExpr size : sizes.lookup(argument))
      if (!getConstant(size))
        unknowns.insert(size);

  DenseMap<AffineExpr, AffineExpr> solutions;
  auto substitute = [&](AffineExpr extent) {
    return multiply(extent.replace(solutions), constant(1));
  };
  SmallVector<Guard> solved;
  // An argument's size is a multiple of what is solved for.
  auto solve = [&](AffineExpr size, AffineExpr value) {
    AffineExpr multiple = constant(size.getLargestKnownDivisor()),
               unknown = divideExactly(size, multiple),
               solution = divideExactly(value, multiple);
    if (!unknowns.contains(size) || !unknown || !solution ||
        getConstant(value) || value.isFunctionOfSymbol(getLastSymbol(size)))
      return false;
    solutions[unknown] = solution;
    for (AffineExpr &earlier : llvm::make_second_range(solutions))
      earlier = substitute(earlier);
    return true;
  };
  for (const Guard &guard : found) {
    AffineExpr lhs = substitute(guard.lhs), rhs = substitute(guard.rhs);
    if (guard.atMost || lhs == rhs)
      continue;
    if (getLastSymbol(lhs) > getLastSymbol(rhs)
            ? solve(lhs, rhs) || solve(rhs, lhs)
            : solve(rhs, lhs) || solve(lhs, rhs))
      solved.push_back({lhs, rhs, guard.op});
  }
  if (solved.empty())
    return false;
  guards.truncate(first);
  guards.append(solved);
  for (Value argument : function.getArguments())
    if (auto known = sizes.find(argument); known != sizes.end())
      llvm::transform(known->second, known->second.begin(), substitute);
  return true;
}

LogicalResult ShapeAnalysis::visit(Operation *op) {
  if (failed(visitSizes(op)))
    return failure();
  visitLayouts(op);
  return success();
}

void ShapeAnalysis::revisit(Operation *op) {
  (void)visit(op);
  for (Operation *user : op->getUsers())
    if (isa<PlaceOp>(user))
      (void)visit(user);
}

LogicalResult ShapeAnalysis::visitSizes(Operation *op) {
  if (std::optional<MutableOperandRange> given = getSizeOperands(op)) {
    Extents dynamic = getIndices(getAsOpFoldResult(OperandRange(*given)));
    // A kernel for symbolic sizes has no code for a sum over nothing.
    if (hasExtents || isa<SliceOp, IotaOp>(op))
      for (AffineExpr size : dynamic)
        requireAtMost(op, constant(1), size);
    if (failed(setSizes(op->getResult(0), dynamic)))
      return failure();
  }
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](LoopNestOpInterface nest) { return visitLoopNest(nest); })
      .Case([&](TransposeOp view) {
        Extents shape = getSizes(view.getInput());
        sizes[view] = applyPermutation(shape, view.getPermutation());
        return success();
      })
      .Case([&](BroadcastOp view) { return visitBroadcast(view); })
      .Case([&](ReshapeOp view) { return visitReshape(view); })
      .Case([&](SliceOp view) {
        return visitWindow(view, view, view.getInput());
      })
      .Case([&](InsertOp insert) {
        Extents shape = getSizes(insert.getDest());
        sizes[insert] = shape;
        return visitWindow(insert, insert.getUpdate(), insert.getDest());
      })
      .Case([&](PlaceOp place) {
        Extents shape = getSizes(place.getValue());
        sizes[place] = shape;
        return requireSizes(op, shape, getSizes(place.getMemory()));
      })
      .Case([&](ConcatOp concat) { return visitConcat(concat); })
      .Case([&](LaunchOp launch) { return visitLaunch(launch); })
      .Case([&](func::ReturnOp) {
        for (BlockArgument argument : function.getArguments())
          if (std::optional<unsigned> result = getTiedResult(argument);
              result &&
              failed(requireSizes(op, getSizes(op->getOperand(*result)),
                                  getSizes(argument))))
            return failure();
        return success();
      })
      .Default([&](Operation *) {
        visitIndexArithmetic(op);
        return success();
      });
}

LogicalResult ShapeAnalysis::requireSizes(Operation *op,
                                          ArrayRef<AffineExpr> given,
                                          ArrayRef<AffineExpr> wanted) {
  for (auto [dim, lhs, rhs] : llvm::enumerate(given, wanted))
    if (!requireEqual(op, lhs, rhs))
      return op->emitOpError()
             << "size mismatch: dimension " << dim << " is "
             << *getConstant(lhs) << ", but should be " << *getConstant(rhs);
  return success();
}

LogicalResult ShapeAnalysis::visitLoopNest(LoopNestOpInterface op) {
  auto sizeOf = [&](OperandDim at) {
    return getSizes(op->getOperand(at.operand))[at.dim];
  };
  Extents loops;
  for (auto [loop, dims] : llvm::enumerate(getLoopFollowers(op))) {
    if (PartsAttr parts = getPartsOf(op, loop)) {
      AffineExpr total = constant(1);
      for (int64_t divided : parts.getOf().asArrayRef())
        total = multiply(total, loops[divided]);
      loops.push_back(parts.count(total));
      continue;
    }
    if (dims.empty()) {
      loops.push_back(constant(1));
      continue;
    }
    const OperandDim *known = llvm::find_if(
        dims, [&](OperandDim dim) { return getConstant(sizeOf(dim)); });
    OperandDim first = known == dims.end() ? dims.front() : *known;
    loops.push_back(sizeOf(first));
    for (OperandDim dim : dims)
      if (!requireEqual(op, loops.back(), sizeOf(dim)))
        return emitSizeMismatch(op, loop, first, *getConstant(loops.back()),
                                dim, *getConstant(sizeOf(dim)));
  }

  SmallVector<SmallVector<OperandDim>> followers = getLoopFollowers(op);
  SmallVector<AffineMap> maps = op.getLoopMaps();
  for (auto [result, map] : llvm::zip(
           op->getResults(), ArrayRef(maps).drop_front(op->getNumOperands()))) {
    Extents dynamic;
    for (auto [dim, size] : llvm::enumerate(getTensorType(result).getShape())) {
      if (isa<AffineConstantExpr, AffineBinaryOpExpr>(map.getResult(dim)))
        continue;
      if (dim < map.getNumSymbols()) {
        Value table = isa<ScatterOp>(op)
                          ? cast<ScatterOp>(*op).getDest()
                          : cast<FusedOp>(*op).getUpdated()->get();
        if (ShapedType::isDynamic(size))
          dynamic.push_back(getSizes(table)[dim]);
        continue;
      }
      unsigned loop = map.getDimPosition(dim);
      if (ShapedType::isDynamic(size)) {
        dynamic.push_back(loops[loop]);
        continue;
      }
      if ((!followers[loop].empty() || getPartsOf(op, loop)) &&
          !requireEqual(op, loops[loop], constant(size)))
        return op->emitOpError()
               << op.getLoopName(loop) << " mismatch: dimension " << dim
               << " of the result is " << size << ", but should be "
               << *getConstant(loops[loop]);
      loops[loop] = constant(size);
    }
    if (failed(setSizes(result, dynamic)))
      return failure();
  }
  loopSizes[op] = loops;
  return success();
}

LogicalResult ShapeAnalysis::visitBroadcast(BroadcastOp op) {
  Extents from = getSizes(op.getInput()), to = getSizes(op);
  for (auto [source, dim] : llvm::enumerate(op.getDimensions()))
    if (op.getInput().getType().getDimSize(source) != 1 &&
        !requireEqual(op, from[source], to[dim]))
      return op.emitOpError()
             << "cannot stretch a size of " << *getConstant(from[source])
             << " to " << *getConstant(to[dim]);
  return success();
}

LogicalResult ShapeAnalysis::visitReshape(ReshapeOp op) {
  AffineExpr before = getVolume(op.getInput()), after = getVolume(op);
  if (!requireEqual(op, before, after))
    return op.emitOpError() << "cannot reshape " << *getConstant(before)
                            << " elements to " << *getConstant(after);
  return success();
}

template <typename Op>
LogicalResult ShapeAnalysis::visitWindow(Op op, Value part, Value whole) {
  for (auto [dim, offset, step, size, extent] :
       llvm::enumerate(getIndices(op.getMixedOffsets()), op.getSteps(),
                       getSizes(part), getSizes(whole))) {
    if (size == 0 || (offset == 0 && step == 1 && size == extent))
      continue;
    AffineExpr last = offset + (size - 1) * step;
    if (!requireAtMost(op, constant(0), step > 0 ? offset : last) ||
        !requireAtMost(op, (step > 0 ? last : offset) + 1, extent))
      return op.emitOpError() << "reaches outside dimension " << dim;
  }
  return success();
}

LogicalResult ShapeAnalysis::visitConcat(ConcatOp op) {
  Extents shape = getSizes(op.getParts()[0]);
  for (Value part : op.getParts().drop_front()) {
    Extents own = getSizes(part);
    own[op.getDimension()] = shape[op.getDimension()] =
        shape[op.getDimension()] + own[op.getDimension()];
    if (failed(requireSizes(op, own, shape)))
      return failure();
  }
  Extents dynamic;
  for (auto [size, extent] : llvm::zip(op.getType().getShape(), shape))
    if (ShapedType::isDynamic(size))
      dynamic.push_back(extent);
  return failure(failed(setSizes(op, dynamic)) ||
                 failed(requireSizes(op, getSizes(op), shape)));
}

LogicalResult ShapeAnalysis::visitLaunch(LaunchOp op) {
  Extents values = llvm::map_to_vector(
      op.getSymbols(), [&](Value symbol) { return getIndex(symbol); });
  Extents dynamic =
      llvm::map_to_vector(op.getResultSizes().getResults(), [&](AffineExpr e) {
        return e.replaceSymbols(values);
      });
  ArrayRef<AffineExpr> rest = dynamic;
  for (Value result : op.getResults()) {
    if (failed(setSizes(result, rest)))
      return failure();
    rest = rest.drop_front(getTensorType(result).getNumDynamicDims());
  }
  return success();
}

void ShapeAnalysis::visitIndexArithmetic(Operation *op) {
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIndex())
    return;
  auto operand = [&](unsigned i) { return getIndex(op->getOperand(i)); };
  AffineExpr value;
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    auto type = dyn_cast<RankedTensorType>(dim.getSource().getType());
    std::optional<int64_t> index = dim.getConstantIndex();
    if (type && index && *index >= 0 && *index < type.getRank())
      value = getSizes(dim.getSource())[*index];
  } else if (isa<arith::AddIOp>(op)) {
    value = operand(0) + operand(1);
  } else if (isa<arith::SubIOp>(op)) {
    value = operand(0) - operand(1);
  } else if (isa<arith::MulIOp>(op)) {
    value = multiply(operand(0), operand(1));
  } else if (isa<arith::DivUIOp, arith::DivSIOp, arith::FloorDivSIOp>(op) &&
             operand(1) != 0) {
    value = divideExactly(operand(0), operand(1));
    value = value ? value : operand(0).floorDiv(operand(1));
  } else if (isa<arith::CeilDivSIOp>(op) && operand(1) != 0) {
    value = operand(0).ceilDiv(operand(1));
  } else if (isa<arith::RemUIOp>(op) && operand(1) != 0) {
    value = operand(0) % operand(1);
  }
  if (value)
    indices[op->getResult(0)] = value;
}

Value ShapeAnalysis::materialize(ImplicitLocOpBuilder &b, AffineExpr extent) {
  if (std::optional<int64_t> value = getConstant(extent))
    return arith::ConstantIndexOp::create(b, *value);
  auto know = [&](Value index) {
    indices[index] = extent;
    return index;
  };
  for (Value argument : function.getArguments())
    if (auto known = sizes.find(argument); known != sizes.end())
      if (AffineExpr *size = llvm::find(known->second, extent);
          size != known->second.end())
        return know(
            tensor::DimOp::create(b, argument, size - known->second.begin()));
  if (auto symbol = dyn_cast<AffineSymbolExpr>(extent)) {
    auto [source, dim] = symbols[symbol.getPosition()];
    return source.getType().isIndex()
               ? source
               : know(tensor::DimOp::create(b, source, dim));
  }
  auto binary = cast<AffineBinaryOpExpr>(extent);
  Value lhs = materialize(b, binary.getLHS()),
        rhs = materialize(b, binary.getRHS());
  switch (extent.getKind()) {
  case AffineExprKind::Add:
    return know(arith::AddIOp::create(b, lhs, rhs));
  case AffineExprKind::Mul:
    return know(arith::MulIOp::create(b, lhs, rhs));
  case AffineExprKind::Mod:
    return know(arith::RemUIOp::create(b, lhs, rhs));
  case AffineExprKind::CeilDiv:
    return know(arith::CeilDivSIOp::create(b, lhs, rhs));
  default:
    return know(arith::FloorDivSIOp::create(b, lhs, rhs));
  }
}

SmallVector<Value> ShapeAnalysis::materialize(ImplicitLocOpBuilder &builder,
                                              ArrayRef<AffineExpr> extents,
                                              ArrayRef<int64_t> shape) {
  SmallVector<Value> values;
  for (auto [size, extent] : llvm::zip(shape, extents))
    if (ShapedType::isDynamic(size))
      values.push_back(materialize(builder, extent));
  return values;
}

Value ShapeAnalysis::reshape(ImplicitLocOpBuilder &builder, Value tensor,
                             ArrayRef<AffineExpr> extents,
                             ArrayRef<int64_t> shape) {
  RankedTensorType type = getTensorType(tensor).clone(shape);
  auto fits = [&](Value value) {
    return value.getType() == type && llvm::equal(getSizes(value), extents);
  };
  while (!fits(tensor) && tensor.getDefiningOp<ReshapeOp>())
    tensor = tensor.getDefiningOp()->getOperand(0);
  if (fits(tensor))
    return tensor;
  return create<ReshapeOp>(builder, type, tensor,
                           materialize(builder, extents, shape));
}

Value ShapeAnalysis::slice(ImplicitLocOpBuilder &builder, Value tensor,
                           ArrayRef<AffineExpr> offsets,
                           ArrayRef<int64_t> steps,
                           ArrayRef<AffineExpr> extents,
                           ArrayRef<int64_t> shape) {
  RankedTensorType type = getTensorType(tensor).clone(shape);
  if (tensor.getType() == type && llvm::equal(getSizes(tensor), extents) &&
      llvm::count(steps, 1) == type.getRank())
    return tensor;
  SmallVector<int64_t> known = getShape(offsets);
  SmallVector<Value> dynamic = materialize(builder, offsets, known);
  return create<SliceOp>(builder, type, tensor, dynamic, known, steps,
                         materialize(builder, extents, shape));
}

InsertOp ShapeAnalysis::insert(ImplicitLocOpBuilder &b, Value update,
                               Value dest, ArrayRef<AffineExpr> offsets) {
  SmallVector<int64_t> known = getShape(offsets);
  return create<InsertOp>(b, dest.getType(), update, dest,
                          materialize(b, offsets, known), known,
                          SmallVector<int64_t>(known.size(), 1));
}

Value ShapeAnalysis::countAlong(ImplicitLocOpBuilder &b, AffineExpr start,
                                AffineExpr size, size_t dim, size_t rank) {
  SmallVector<int64_t> shape = getShape(size);
  Value first = start == 0 ? Value() : materialize(b, start);
  Value iota = create<IotaOp>(b, RankedTensorType::get(shape, b.getI64Type()),
                              first, materialize(b, size, shape));
  Extents sizes(rank, b.getAffineConstantExpr(1));
  sizes[dim] = size;
  return reshape(b, iota, sizes);
}

bool ShapeAnalysis::isForCpu() const {
  Operation *module = function->getParentOp();
  auto target =
      module ? module->getAttrOfType<TargetAttr>(BMMDialect::kTarget) : nullptr;
  return target && !Target::get(target).isGpu();
}
