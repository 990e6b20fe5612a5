//===- Scales.cpp - The scales of 8-bit floats, for each step -------------===//

#include "passes/families/wgmma/Scales.h"

using namespace mlir;
using namespace mlir::bmm;

Scales::Scales(const WarpTile &tile, tile::FragmentType block, const Job &job)
    : tile(tile), kernel(tile.kernel), e(kernel.e), block(block), job(job),
      blocks(tile.whole.getRows() / block.getRows()) {
  if (kernel.traits.hasPrologue)
    ahead = request(along(job.origin, Axis::K));
}

Vals Scales::request(Val k) {
  Vals requested;
  auto ask = [&](unsigned factor, Val first) {
    Axis free = getFreeAxis(factor);
    const MNK &size = kernel.schedule.tile;
    for (const Operand *scale : kernel.getModifiers(factor)) {
      bool varies = !OperandTraits(scale->access)
                         .isConstantOver(free, factor ? size.n : size.m);
      Val view = kernel.view(*scale, job.origin, factor ? Axis::K : free,
                             factor ? free : Axis::K);
      auto type = block.with(varies && !factor ? block.getRows() : 1,
                             varies && factor ? block.getColumns() : 1);
      requested.push_back(e.emit<tile::RequestOp>(
          e.getType<tile::TransitType>(type.with(scale->access.getElement()),
                                       cast<tile::ViewType>(view.getType())),
          view, factor ? k : first, factor ? first : k));
    }
  };
  for (int64_t number = 0; number < blocks; ++number)
    ask(0, along(job.origin, Axis::M) + tile.row + number * block.getRows());
  ask(1, along(job.origin, Axis::N) + tile.column);
  return requested;
}

Val Scales::multiply(unsigned factor, ArrayRef<Val> &loaded) {
  Block &prologue = kernel.op.getPrologue().front();
  SmallVector<Value> scales =
      *findScales(prologue.getTerminator()->getOperand(factor));
  if (scales.empty())
    return {};
  SmallVector<const Operand *> modifiers = kernel.getModifiers(factor);
  tile::FragmentType type = block.with(1, 1);
  Vals inputs = {Val()};
  for (size_t count = modifiers.size(); count--;) {
    inputs.push_back(kernel.receive(loaded.consume_front()));
    tile::Shape own = tile::getShape(inputs.back());
    type = type.with(std::max(type.getRows(), own.rows),
                     std::max(type.getColumns(), own.columns));
  }
  inputs[0] = e.emit<tile::SplatOp>(type, e.constant(e.getF32FloatAttr(1)));
  return kernel.map(inputs, [&](ImplicitLocOpBuilder &b, ValueRange elements) {
    SmallVector<Value> arguments(prologue.getNumArguments(), elements[0]);
    for (auto [modifier, element] : llvm::zip(modifiers, elements.drop_front()))
      arguments[2 + (modifier - kernel.modifiers.data())] = element;
    Value product;
    for (Value scale : inlineScalars(b, prologue, arguments, scales))
      product = product ? arith::MulFOp::create(b, product, widen(b, scale))
                        : widen(b, scale);
    return SmallVector<Value>{product};
  })[0];
}

void Scales::begin(Val step) {
  if (!kernel.traits.hasPrologue)
    return;
  int64_t depth = kernel.schedule.tile.k;
  Val k =
      along(job.origin, Axis::K) + step.to(kernel.op.getIndexType()) * depth;
  ArrayRef<Val> due = ahead;
  rows.clear();
  for (int64_t number = 0; number < blocks; ++number)
    rows.push_back(multiply(0, due));
  columns = multiply(1, due);
  // A step past K's end must add zero, whatever the last scales are.
  if (kernel.traits.cut || kernel.schedule.cluster.k > 1) {
    Val count = select(k < kernel.size(Axis::K), e.i32(INT32_MAX), 0);
    for (Val &scale : llvm::concat<Val>(rows, MutableArrayRef(columns)))
      if (scale)
        scale = e.emit<tile::MaskOp>(scale, count, 0, e.zero(e.getF32Type()));
  }
  llvm::copy(request(k + depth), ahead.begin());
}

Val Scales::add(Val sums, Val part, int64_t number) {
  Vals inputs = {sums, part};
  for (Val scale : {rows.empty() ? Val() : rows[number % blocks], columns})
    if (scale)
      inputs.push_back(scale);
  return kernel.map(
      inputs,
      [](ImplicitLocOpBuilder &b, ValueRange terms) -> SmallVector<Value> {
        if (terms.size() == 2)
          return {arith::AddFOp::create(b, terms[0], terms[1])};
        Value scale = terms.size() == 3
                          ? terms[2]
                          : arith::MulFOp::create(b, terms[2], terms[3]);
        return {math::FmaOp::create(b, terms[1], scale, terms[0])};
      })[0];
}
