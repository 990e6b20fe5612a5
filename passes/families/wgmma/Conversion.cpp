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

Val Conversion::read(Val from, Val row) {
  RemapAttr remap = kernel.getRemap(kernel.factors[0], Axis::M, Axis::K);
  if (layout.remapsLhs && !remap)
    remap = e.getAttr<RemapAttr>(
        AffineMapAttr::get(e.getMultiDimIdentityMap(2)), 1);
  return e.emit<tile::ReadOp>(tile.whole.with(tile.whole.getRows(), depth)
                                  .with(tile::getShape(from).element),
                              from, row, e.i32(0), Value(), remap);
}

Val Conversion::convert(Val words, int64_t first, bool masks) {
  auto whole = cast<tile::FragmentType>(words.getType());
  SmallVector<Value> chunks;
  for (int64_t offset = first; offset < first + layout.portionDepth;
       offset += layout.chunkDepth) {
    Vals inputs = kernel.create<tile::SliceOp>(
        whole.with(whole.getRows(), layout.chunkDepth), words,
        e.i32(offset / layout.chunkDepth));
    for (const Modifier &modifier : modifiers)
      inputs.push_back(
          modifier.values[modifier.lifetime ? offset / modifier.lifetime : 0]);
    chunks.push_back(
        kernel.map(inputs, [&](ImplicitLocOpBuilder &b, ValueRange elements) {
          return SmallVector<Value>{kernel.convertFactor(0, b, elements)};
        })[0]);
  }
  Val lhs = chunks.size() == 1
                ? Val(e, chunks[0])
                : e.emit<tile::JoinOp>(
                      whole.with(whole.getRows(), layout.portionDepth)
                          .with(kernel.getFactorType()),
                      chunks);
  return masks ? kernel.maskTail(lhs, 1, Axis::K, k + first, Combiner::Add)
               : lhs;
}
