//===- TileKernel.cpp - Writing a kernel in the tile dialect --------------===//

#include "passes/families/tiled/TileKernel.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::bmm;

static Type getParameterType(KernelOp op, const KernelFamily &family,
                             const Parameter &parameter) {
  MLIRContext *context = op.getContext();
  if (parameter.kind == Parameter::Start)
    return IntegerType::get(context, 64);
  if (parameter.isNumber())
    return op.getIndexType();
  if (!parameter.access)
    return tile::PointerType::get(
        context,
        IntegerType::get(context, parameter.kind == Parameter::Flags ? 32 : 8));
  Type element = parameter.access.getElement();
  if (parameter.kind == Parameter::Buffer)
    return tile::PointerType::get(context, element);
  Box box = *family.getBox(KernelTraits(op), op.getSchedule().getValue(),
                           parameter.role, parameter.operand);
  ArrayRef<int64_t> batch = parameter.access.getStrides().drop_back(3);
  return tile::TensorMapType::get(
      context, {box.lines, box.length, element},
      2 + std::ssize(batch) - llvm::count(batch, 0) +
          (parameter.role == Role::Factor && KernelTraits(op).cut == Axis::K));
}

void TileKernel::emit(KernelOp op, const KernelFamily &family, int64_t resident,
                      function_ref<void(TileKernel &)> body) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Schedule schedule = op.getSchedule().getValue();
  Signature signature(op);
  auto names = llvm::map_to_vector(
      signature.getAll(),
      [](const Parameter &parameter) -> StringRef { return parameter.name; });
  auto made = tile::KernelOp::create(
      b, op.getSymName(), op.getTarget(),
      family.getFootprint(KernelTraits(op), schedule).threads / kWarpSize,
      schedule.cluster.volume(), resident, op.getExactRounding(),
      b.getStrArrayAttr(names));
  Block &entry = made.getRegion().emplaceBlock();
  for (const Parameter &parameter : signature.getAll())
    entry.addArgument(getParameterType(op, family, parameter), op.getLoc());
  Emitter e(op.getLoc(), &entry);
  TileKernel kernel(op, e, made);
  body(kernel);
  tidy(made);
}

TileKernel::TileKernel(KernelOp op, Emitter &e, tile::KernelOp made)
    : Kernel(op, e, made, e.wrap(made.getBody()->getArguments())),
      warps(int64_t(made.getWarps())) {
  auto find = [&](tile::Position kind) {
    return e.emit<tile::PositionOp>(kind);
  };
  warp = find(tile::Position::Warp);
  rank = made.getCluster() > 1 ? find(tile::Position::Rank) : e.i32(0);
  cluster = find(tile::Position::Cluster).to(op.getIndexType());
  clusters = find(tile::Position::Clusters).to(op.getIndexType());
}

void TileKernel::elect(int64_t electedWarp, function_ref<void()> body) {
  auto elect = tile::ElectOp::create(e, electedWarp);
  OpBuilder::InsertionGuard guard(e);
  e.createBlock(&elect.getRegion());
  body();
}

void TileKernel::role(StringRef label, int64_t roleWarps, int64_t registers,
                      function_ref<void()> body) {
  auto role = tile::RoleOp::create(e, label, roleWarps,
                                   registers ? e.getI64IntegerAttr(registers)
                                             : IntegerAttr());
  OpBuilder::InsertionGuard guard(e);
  e.createBlock(&role.getRegion());
  body();
}

Val TileKernel::view(const Operand &operand, const Coord &at, Axis rows,
                     Axis columns, const Coord *ends) {
  Coord corner = at;
  SmallVector<int64_t> strides;
  SmallVector<Value> dynamic;
  for (Axis axis : {Axis::M, Axis::N, Axis::K})
    along(corner, axis) = index(0);
  for (Axis axis : {rows, columns})
    if (ShapedType::isDynamic(
            strides.emplace_back(along(operand.access.getStrides(), axis))))
      dynamic.push_back(along(operand.strides, axis));
  auto type = tile::ViewType::get(
      e.getContext(), operand.access.getElement(), strides,
      operand.access.getFold() || !operand.base ? 1
                                                : operand.access.getVector(),
      op.getIndexType().isInteger(64), getRemap(operand, rows, columns));
  Val base = operand.base ? operand.base
                          : e.emit<tile::IntegersOp>(
                                e.getType<tile::PointerType>(e.getI64Type()));
  Coord limits = ends ? *ends : Coord(sizes);
  for (auto [axis, length] : {std::pair(Axis::N, operand.access.getOwnN()),
                              {Axis::K, operand.access.getOwnK()}})
    if (length)
      along(limits, axis) = index(length);
  return e.emit<tile::ViewOp>(type, base, operand.getOffset(corner),
                              along(limits, rows), along(limits, columns),
                              dynamic);
}

RemapAttr TileKernel::getRemap(const Operand &operand, Axis rows,
                               Axis columns) const {
  int64_t m = traits.batchRank;
  return operand.access.getRemap().select({m + int(rows), m + int(columns)});
}

Vals TileKernel::getCoordinates(const Operand &operand, const Coord &at,
                                Axis inner, Axis outer) {
  Vals indices;
  for (auto [loop, index] : llvm::enumerate(at))
    indices.push_back(
        evaluate(operand.access.getRemap().getDigits(loop), index));
  Vals coordinates = {along(indices, inner), along(indices, outer)};
  for (size_t loop : llvm::reverse(llvm::seq(at.size() - 3)))
    if (operand.access.getStrides()[loop] != 0)
      coordinates.push_back(indices[loop]);
  return llvm::map_to_vector(coordinates,
                             [&](Val each) { return each.to(e.getI32Type()); });
}

Val TileKernel::getIota(const Operand &iota, tile::FragmentType type,
                        const Coord &at, Axis columns) {
  Type i64 = e.getI64Type();
  auto spread = [&](Val scalar) {
    return e.emit<tile::SplatOp>(type.with(i64), scalar.to(i64));
  };
  // What lies past the loops is never stored, and so need not be clamped.
  Vals parts = {spread(iota.first + iota.getOffset(at))};
  for (Axis axis : {Axis::M, columns})
    if (iota.follows(axis))
      parts.append({e.emit<tile::IotaOp>(type.with(e.getI32Type()), e.i32(0),
                                         axis != Axis::M),
                    spread(along(iota.strides, axis))});
  return map(
      parts,
      [&](ImplicitLocOpBuilder &b, ValueRange elements) -> SmallVector<Value> {
        Value sum = elements[0];
        for (size_t index = 1; index < elements.size(); index += 2)
          sum = arith::AddIOp::create(
              b, sum,
              arith::MulIOp::create(
                  b, arith::ExtSIOp::create(b, i64, elements[index]),
                  elements[index + 1]));
        return {sum};
      })[0];
}

Val TileKernel::request(const Operand &input, tile::FragmentType type,
                        const Coord &at, Axis columns) {
  if (input.access.getIota())
    return getIota(input, type, at, columns);
  Val matrix = view(input, at, Axis::M, columns);
  return e.emit<tile::RequestOp>(
      e.getType<tile::TransitType>(type.with(input.access.getElement()),
                                   cast<tile::ViewType>(matrix.getType())),
      matrix, along(at, Axis::M), along(at, columns));
}

Val TileKernel::receive(Val requested) {
  return isa<tile::TransitType>(requested.getType())
             ? e.emit<tile::ReceiveOp>(requested)
             : requested;
}

Val TileKernel::zeros(tile::FragmentType type) {
  return e.emit<tile::SplatOp>(type, e.zero(type.getElement()));
}

void TileKernel::fill(Region &region, TypeRange types, Scalars compute) {
  ImplicitLocOpBuilder b(e.getLoc(), e.getContext());
  Block *body = b.createBlock(&region, {}, types,
                              SmallVector<Location>(types.size(), e.getLoc()));
  tile::YieldOp::create(b, compute(b, body->getArguments()));
}

Vals TileKernel::map(ArrayRef<Val> inputs, Scalars compute, bool rough) {
  Region body;
  fill(body,
       llvm::map_to_vector(inputs,
                           [](Val v) { return tile::getArgumentType(v); }),
       compute);
  SmallVector<Type> types;
  for (Type element : body.front().back().getOperandTypes())
    types.push_back(tile::getFragmentType(inputs[0]).with(element));
  auto made = tile::MapOp::create(e, types, unwrap(inputs), rough);
  made.getRegion().takeBody(body);
  return e.wrap(made.getResults());
}

Val TileKernel::widenSums(Val sums) {
  if (tile::getShape(sums).element == getSumType())
    return sums;
  return map(
      sums, [&](ImplicitLocOpBuilder &b, ValueRange sum) -> SmallVector<Value> {
        return {arith::SIToFPOp::create(b, getSumType(), sum[0])};
      })[0];
}

Val TileKernel::maskTail(Val fragment, int dimension, Axis axis, Val first,
                         Combiner combiner) {
  tile::Shape shape = tile::getShape(fragment);
  Val left = min(size(axis) - first, dimension ? shape.columns : shape.rows);
  return e.emit<tile::MaskOp>(
      fragment, left.to(e.getI32Type()), dimension,
      e.constant(bmm::getIdentity(combiner, shape.element)));
}

/// Of the prologue's arguments, those that `factor` needs.
static llvm::SmallBitVector getSources(KernelOp op, unsigned factor) {
  return getSourceArguments(
      op.getPrologue().front().getTerminator()->getOperand(factor));
}

SmallVector<const Operand *> TileKernel::getModifiers(unsigned factor) {
  SmallVector<const Operand *> used;
  for (auto [index, modifier] : llvm::enumerate(modifiers))
    if (getSources(op, factor)[factors.size() + index])
      used.push_back(&modifier);
  return used;
}

Value TileKernel::convertFactor(unsigned factor, ImplicitLocOpBuilder &b,
                                ValueRange elements) {
  if (!traits.hasPrologue && elements[0].getType().isInteger())
    return arith::SIToFPOp::create(b, getFactorType(), elements[0]);
  if (!traits.hasPrologue)
    return arith::ExtFOp::create(b, getFactorType(), elements[0]);
  Block &prologue = op.getPrologue().front();
  SmallVector<Value> arguments(prologue.getNumArguments(), elements[0]);
  for (auto [modifier, element] :
       llvm::zip(getModifiers(factor), elements.drop_front()))
    arguments[factors.size() + (modifier - modifiers.data())] = element;
  return inlineScalars(b, prologue, arguments,
                       prologue.getTerminator()->getOperand(factor))[0];
}

SmallVector<Value> bmm::inlineScalars(OpBuilder &b, Block &from,
                                      ValueRange arguments,
                                      ValueRange yielded) {
  IRMapping mapping;
  mapping.map(from.getArguments(), arguments);
  return cloneScalars(b, yielded, mapping);
}
