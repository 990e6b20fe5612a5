//===- Elements.cpp - One element of a tensor, from its sources -----------===//

#include "passes/fuse/Elements.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

//===----------------------------------------------------------------------===//
// Positions
//===----------------------------------------------------------------------===//

Positions bmm::compose(AffineMap map, const Positions &loops) {
  Positions at;
  for (AffineExpr index : map.getResults().drop_front(map.getNumSymbols())) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    at.push_back(loop ? loops[loop.getPosition()] : Position());
  }
  return at;
}

Positions bmm::getCounters(unsigned loops) {
  return llvm::map_to_vector<4>(llvm::seq(loops), [](unsigned loop) {
    return Position{Digits{Digit{loop}}};
  });
}

/// Adds `factor` times `term` to `sum`.
static void accumulate(Position &sum, const Position &term, int64_t factor) {
  sum.offset += term.offset * factor;
  for (Digit digit : term.digits) {
    digit.scale *= factor;
    sum.digits.push_back(digit);
  }
}

std::optional<std::pair<Position, Position>>
ElementReader::divide(const Position &position, int64_t by) const {
  Position high{{}, position.offset / by}, low{{}, position.offset % by};
  for (auto [loop, every, period, scale] : position.digits) {
    int64_t radix = by / scale;
    if (sizes[loop] < 1)
      return std::nullopt;
    if (scale % by == 0) {
      high.digits.push_back({loop, every, period, scale / by});
    } else if (by % scale == 0 && period % radix == 0) {
      low.digits.push_back({loop, every, radix, scale});
      high.digits.push_back({loop, every * radix, period / radix});
    } else {
      low.digits.push_back({loop, every, period, scale});
    }
  }
  high.digits.simplify(sizes);
  low.digits.simplify(sizes);
  if (low.offset + low.digits.getLast(sizes) >= by)
    return std::nullopt;
  return std::pair(high, low);
}

/// The dimensions that both shapes start or end with may have any size.
std::optional<Positions> ElementReader::undo(ReshapeOp op,
                                             const Positions &at) const {
  Extents from = shapes.getSizes(op.getInput()), to = shapes.getSizes(op);
  auto listLong = [](const Extents &shape) {
    return llvm::filter_to_vector(llvm::seq(shape.size()),
                                  [&](size_t dim) { return shape[dim] != 1; });
  };
  SmallVector<size_t> before = listLong(from), after = listLong(to);
  Positions result(from.size());
  for (int pass = 0; pass < 2; ++pass) {
    while (!before.empty() && !after.empty() &&
           from[before.back()] == to[after.back()])
      result[before.pop_back_val()] = at[after.pop_back_val()];
    std::ranges::reverse(before);
    std::ranges::reverse(after);
  }
  Position rest;
  int64_t pitch = 1;
  for (size_t dim : llvm::reverse(after)) {
    accumulate(rest, at[dim], pitch);
    if (!llvm::isUInt<31>(pitch *= getConstant(to[dim]).value_or(-1)) || !pitch)
      return std::nullopt;
  }
  rest.digits.simplify(sizes);
  for (size_t dim : llvm::reverse(before)) {
    std::optional<int64_t> size = getConstant(from[dim]);
    auto parts = size ? divide(rest, *size) : std::nullopt;
    if (!parts)
      return std::nullopt;
    std::tie(rest, result[dim]) = *parts;
  }
  return result;
}

//===----------------------------------------------------------------------===//
// The walk
//===----------------------------------------------------------------------===//

ElementReader::ElementReader(ShapeAnalysis &shapes, Location loc,
                             SmallVector<int64_t> loopSizes,
                             std::function<bool(Value)> descends)
    : b(loc, loc.getContext()), shapes(shapes), sizes(std::move(loopSizes)),
      descends(std::move(descends)) {
  b.setInsertionPointToEnd(block.get());
}

Value ElementReader::add(Source source) {
  size_t number = llvm::find(sources, source) - sources.begin();
  if (number == sources.size()) {
    block->addArgument(getArgumentType(source.tensor
                                           ? getElementTypeOrSelf(source.tensor)
                                           : b.getI64Type(),
                                       source.indexed),
                       b.getLoc());
    sources.push_back(std::move(source));
  }
  return block->getArgument(number);
}

Value ElementReader::read(Value tensor, const Positions &at) {
  // It bounds the recursion too.
  constexpr size_t kMaxReads = 512;
  Source source{tensor, at};
  for (Position &position : source.at)
    position.digits.simplify(sizes);
  for (const auto &[other, element] : known)
    if (other == source)
      return element;
  size_t number = known.size();
  known.emplace_back(source, Value());
  Value element = number < kMaxReads && tensor.getDefiningOp()
                      ? descend(tensor, source.at)
                      : Value();
  return known[number].second = element ? element : add(source);
}

Value ElementReader::descend(Value tensor, Positions at) {
  Operation *op = tensor.getDefiningOp();
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](TransposeOp view) {
        return read(view.getInput(),
                    Positions(applyPermutation(
                        at, invertPermutationVector(view.getPermutation()))));
      })
      .Case([&](BroadcastOp view) {
        Positions own;
        for (auto [dim, size] : llvm::zip(view.getDimensions(),
                                          view.getInput().getType().getShape()))
          own.push_back(size == 1 ? Position() : at[dim]);
        return read(view.getInput(), own);
      })
      .Case([&](ReshapeOp view) {
        std::optional<Positions> own = undo(view, at);
        return own ? read(view.getInput(), *own) : Value();
      })
      .Case([&](SliceOp view) -> Value {
        for (auto [position, offset, step, size, whole] : llvm::zip(
                 at, view.getStaticOffsets(), view.getSteps(),
                 shapes.getSizes(view), shapes.getSizes(view.getInput()))) {
          if (offset < 0 || step < 1 ||
              (size != whole && !(getConstant(size) && getConstant(whole))))
            return {};
          accumulate(position, std::exchange(position, {{}, offset}), step);
        }
        return read(view.getInput(), at);
      })
      .Case([&](IotaOp iota) {
        std::optional<int64_t> start =
            iota.getStart() ? getConstantIntValue(iota.getStart()) : 0;
        at[0].offset += start.value_or(0);
        return start ? count(at[0]) : Value();
      })
      .Case([&](ConcatOp concat) {
        return descends(tensor) ? readPart(concat, at) : Value();
      })
      .Case([&](InsertOp insert) {
        return descends(tensor) ? readUpdated(insert, at) : Value();
      })
      .Case<PointwiseOp, FusedOp>([&](auto nest) {
        return descends(tensor) ? readMapped(nest, cast<OpResult>(tensor), at)
                                : Value();
      })
      .Default(Value());
}

Value ElementReader::readOperand(LoopNestOpInterface op, unsigned number,
                                 const Positions &loops) {
  AffineMap map = op.getLoopMaps()[number];
  Value tensor = op->getOperand(number);
  return map.getNumSymbols()
             ? add({tensor, compose(map, loops), map.getNumSymbols()})
             : read(tensor, compose(map, loops));
}

SmallVector<Value>
ElementReader::copy(ValueRange wanted,
                    function_ref<Value(BlockArgument)> getArgument) {
  Block *body = wanted[0].getParentBlock();
  llvm::SmallBitVector needed;
  for (Value value : wanted)
    needed |= getSourceArguments(value);
  IRMapping mapping;
  for (unsigned number : needed.set_bits())
    mapping.map(body->getArgument(number),
                getArgument(body->getArgument(number)));
  return cloneScalars(b, wanted, mapping);
}

Value ElementReader::readMapped(LoopNestOpInterface op, OpResult result,
                                const Positions &at) {
  Block &body = op->getRegion(0).front();
  SmallVector<AffineMap> maps = op.getLoopMaps();
  auto fused = dyn_cast<FusedOp>(*op);
  if ((fused && !fused.getFactors().empty()) ||
      llvm::any_of(body, llvm::IsaPred<AcrossOp, DotOp, UpdateOp>) ||
      llvm::any_of(maps, [](AffineMap map) {
        return llvm::any_of(map.getResults(),
                            llvm::IsaPred<AffineBinaryOpExpr>);
      }))
    return {};
  AffineMap map = maps[op->getNumOperands() + result.getResultNumber()];
  Positions loops(map.getNumDims());
  for (auto [index, position] : llvm::zip(map.getResults(), at))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      loops[loop.getPosition()] = position;
  return copy(body.getTerminator()->getOperand(result.getResultNumber()),
              [&](BlockArgument argument) {
                return readOperand(op, argument.getArgNumber(), loops);
              })[0];
}

Value ElementReader::count(const Position &position) {
  Value sum = arith::ConstantIntOp::create(b, position.offset, 64);
  for (Digit digit : position.digits) {
    Value scale =
        arith::ConstantIntOp::create(b, std::exchange(digit.scale, 1), 64);
    Value value = add({{}, {{Digits{digit}}}});
    // The range of its values is then there for all to see.
    if (int64_t size = sizes[digit.loop]; size > 0)
      value = arith::AndIOp::create(
          b, value,
          arith::ConstantIntOp::create(
              b, int64_t(llvm::PowerOf2Ceil(digit.count(size))) - 1, 64));
    sum = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(value, scale), sum);
  }
  return sum;
}

Value ElementReader::choose(const Position &position, int64_t wanted,
                            Value ifSo, Value ifNot) {
  return b.createOrFold<arith::SelectOp>(
      b.createOrFold<arith::CmpIOp>(
          arith::CmpIPredicate::eq, count(position),
          arith::ConstantIntOp::create(b, wanted, 64)),
      ifSo, ifNot);
}

Value ElementReader::readPart(ConcatOp op, Positions at) {
  size_t dim = op.getDimension();
  int64_t length = getTensorType(op.getParts()[0]).getDimSize(dim);
  auto parts = length > 0 && llvm::all_equal(op.getParts().getTypes()) &&
                       !isFp8(op.getType().getElementType())
                   ? divide(at[dim], length)
                   : std::nullopt;
  if (!parts)
    return {};
  at[dim] = parts->second;
  Value chosen;
  for (auto [number, part] : llvm::enumerate(op.getParts())) {
    Value element = read(part, at);
    chosen = chosen ? choose(parts->first, int64_t(number), element, chosen)
                    : element;
  }
  return chosen;
}

/// The update is one of several like parts: adjacent, or interleaved.
Value ElementReader::readUpdated(InsertOp op, const Positions &at) {
  Extents part = shapes.getSizes(op.getUpdate()), whole = shapes.getSizes(op);
  auto differ = llvm::filter_to_vector(llvm::seq(part.size()), [&](size_t dim) {
    return part[dim] != whole[dim] || op.getSteps()[dim] != 1;
  });
  if (differ.size() != 1 || isFp8(op.getType().getElementType()))
    return {};
  size_t dim = differ[0];
  int64_t length = getConstant(part[dim]).value_or(0),
          step = op.getSteps()[dim], offset = op.getStaticOffsets()[dim];
  if (length < 1 || offset < 0 || step < 1 ||
      (step > 1 ? whole[dim] != length * step : offset % length))
    return {};
  auto parts = divide(at[dim], step > 1 ? step : length);
  if (!parts)
    return {};
  Positions own = at;
  own[dim] = step > 1 ? parts->first : parts->second;
  Value update = read(op.getUpdate(), own), old = read(op.getDest(), at);
  return step > 1 ? choose(parts->second, offset, update, old)
                  : choose(parts->first, offset / length, update, old);
}

//===----------------------------------------------------------------------===//
// Operands
//===----------------------------------------------------------------------===//

std::pair<Value, AffineMap>
ElementReader::createOperand(ImplicitLocOpBuilder &builder,
                             const Source &source) {
  AffineExpr zero = builder.getAffineConstantExpr(0);
  Value tensor = source.tensor;
  if (!tensor)
    tensor = shapes.countAlong(
        builder, zero, zero + source.at[0].digits.getLast(sizes) + 1, 0, 1);
  Extents lengths = shapes.getSizes(tensor), offsets(lengths.size(), zero),
          indices;
  SmallVector<int64_t> shape(getTensorType(tensor).getShape());
  for (auto [dim, position] : llvm::zip_first(
           llvm::seq<size_t>(source.indexed, shape.size()), source.at)) {
    const Digits &digits = position.digits;
    indices.push_back(digits.build(builder.getContext()));
    offsets[dim] = zero + position.offset;
    if (!digits.isPlain() || sizes[digits[0].loop] >= 0)
      lengths[dim] = zero + (shape[dim] = digits.getLast(sizes) + 1);
  }
  return {
      shapes.slice(builder, tensor, offsets,
                   SmallVector<int64_t>(shape.size(), 1), lengths, shape),
      getTableMap(sizes.size(), source.indexed, indices, builder.getContext())};
}

void bmm::eraseIfUnused(Value tensor) {
  llvm::SetVector<Operation *> pending;
  pending.insert(tensor.getDefiningOp());
  while (!pending.empty())
    if (Operation *op = pending.pop_back_val(); op && isOpTriviallyDead(op)) {
      for (Value operand : op->getOperands())
        if (isa<TensorType>(operand.getType()))
          pending.insert(operand.getDefiningOp());
      op->erase();
    }
}

Value bmm::createConstant(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes,
                          TypedAttr filling, Value model) {
  RankedTensorType type = getTensorType(model);
  Value element = shapes.map(b, {}, {}, [&](ValueRange) {
    return arith::ConstantOp::create(b, filling);
  });
  return shapes.create<BroadcastOp>(
      b, type, element, ArrayRef<int64_t>(),
      shapes.materialize(b, shapes.getSizes(model), type.getShape()));
}

TypedAttr bmm::getBackground(Value tensor) {
  TypedAttr value = getSplatValue(tensor);
  return value && isFp8(value.getType()) ? TypedAttr() : value;
}
