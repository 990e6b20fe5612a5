//===- Conversion.cpp - An lhs that is decoded in registers ---------------===//

#include "passes/families/wgmma/Conversion.h"

using namespace mlir;
using namespace mlir::bmm;

Conversion::Conversion(const WarpTile &tile, const WgmmaLayout &layout,
                       const Job &job)
    : tile(tile), kernel(tile.kernel), e(kernel.e), layout(layout), job(job),
      depth(kernel.schedule.tile.k),
      top(along(job.origin, Axis::M) + tile.row) {
  for (const Operand *operand : kernel.getModifiers(0)) {
    if (operand->access.getIndexed()) {
      modifiers.push_back({*operand, 0, Val(), {operand->base}});
      continue;
    }
    bool changes = operand->follows(Axis::K);
    Modifier &modifier = modifiers.emplace_back(Modifier{
        *operand,
        changes
            ? WgmmaLayout::getLifetime(OperandTraits(operand->access), depth)
            : 0,
        kernel.view(*operand, job.origin, Axis::M, Axis::K)});
    if (!modifier.lifetime)
      modifier.values = {e.emit<tile::LoadOp>(
          getType(modifier, changes ? layout.chunkDepth : 1), modifier.view,
          top, kernel.index(0))};
  }
  ahead = request(along(job.origin, Axis::K));
}

tile::FragmentType Conversion::getType(const Modifier &modifier,
                                       int64_t columns) const {
  return tile.whole
      .with(modifier.operand.follows(Axis::M) ? tile.whole.getRows() : 1,
            columns)
      .with(modifier.operand.access.getElement());
}

Vals Conversion::request(Val from) {
  Vals requested;
  for (const Modifier &modifier : modifiers)
    for (int64_t offset = 0;
         modifier.lifetime && modifier.operand.base && offset < depth;
         offset += modifier.lifetime)
      requested.push_back(e.emit<tile::RequestOp>(
          e.getType<tile::TransitType>(
              getType(modifier, 1),
              cast<tile::ViewType>(modifier.view.getType())),
          modifier.view, top, from + offset));
  return requested;
}

void Conversion::begin(Val step) {
  k = along(job.origin, Axis::K) + step.to(kernel.op.getIndexType()) * depth;
  ArrayRef<Val> due = ahead;
  for (Modifier &modifier : modifiers) {
    if (!modifier.lifetime)
      continue;
    modifier.values.clear();
    for (int64_t offset = 0; offset < depth; offset += modifier.lifetime)
      modifier.values.push_back(modifier.operand.base
                                    ? kernel.receive(due.consume_front())
                                    : e.emit<tile::LoadOp>(getType(modifier, 1),
                                                           modifier.view, top,
                                                           k + offset));
  }
  llvm::copy(request(k + depth), ahead.begin());
}

Val Conversion::convert(Val from, Val row) {
  tile::FragmentType whole = tile.whole.with(tile.whole.getRows(), depth)
                                 .with(tile::getShape(from).element);
  RemapAttr remap = kernel.getRemap(kernel.factors[0], Axis::M, Axis::K);
  if (layout.remapsLhs && !remap)
    remap = e.getAttr<RemapAttr>(
        AffineMapAttr::get(e.getMultiDimIdentityMap(2)), 1);
  Val words = e.emit<tile::ReadOp>(whole, from, row, e.i32(0), Value(), remap);

  SmallVector<Value> chunks;
  for (int64_t offset = 0; offset < depth; offset += layout.chunkDepth) {
    Vals inputs = {words};
    if (layout.chunkDepth < depth)
      inputs = kernel.create<tile::SliceOp>(
          whole.with(whole.getRows(), layout.chunkDepth), words,
          e.i32(std::ssize(chunks)));
    for (const Modifier &modifier : modifiers)
      inputs.push_back(
          modifier.values[modifier.lifetime ? offset / modifier.lifetime : 0]);
    chunks.push_back(
        kernel.map(inputs, [&](ImplicitLocOpBuilder &b, ValueRange elements) {
          return SmallVector<Value>{kernel.convertFactor(0, b, elements)};
        })[0]);
  }
  Val lhs =
      chunks.size() == 1
          ? Val(e, chunks[0])
          : e.emit<tile::JoinOp>(whole.with(kernel.getFactorType()), chunks);
  if (!kernel.traits.hasPrologue)
    return lhs;
  // TMA fills what lies past K's end with zeros, but a prologue may change
  // them.
  lhs = e.emit<tile::PinOp>(lhs);
  // It is a loop, since ptxas would turn a branch into selects in every step.
  e.loop(kernel.size(Axis::K) - k, kernel.index(depth), depth, Carried(lhs),
         [&](Val) {
           lhs = e.emit<tile::PinOp>(
               kernel.maskTail(lhs, 1, Axis::K, k, Combiner::Add));
         });
  return lhs;
}
