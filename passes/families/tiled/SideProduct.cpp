//===- SideProduct.cpp - A short product in an epilogue -------------------===//

#include "passes/families/tiled/SideProduct.h"

using namespace mlir;
using namespace mlir::bmm;

std::optional<SideProduct> SideProduct::find(TileKernel &kernel) {
  auto dots = kernel.op.getBody()->getOps<DotOp>();
  if (dots.empty())
    return std::nullopt;
  return SideProduct(kernel, *dots.begin());
}

SideProduct::SideProduct(TileKernel &kernel, DotOp op)
    : op(op), kernel(kernel), depth(kernel.traits.getSideDepth()) {
  for (auto [input, factor] : llvm::zip(inputs, op->getOperands()))
    input = cast<BlockArgument>(factor).getArgNumber() -
            kernel.traits.countProducts();
  if (kernel.inputs[inputs[0]].follows(Axis::N) ||
      kernel.inputs[inputs[1]].follows(Axis::M))
    std::swap(inputs[0], inputs[1]);
}

Val SideProduct::multiplyScalars(tile::FragmentType type,
                                 const Coord &at) const {
  Vals terms;
  for (int64_t k = 0; k < depth; ++k)
    for (unsigned input : inputs) {
      Operand line = kernel.inputs[input];
      line.start = along(line.strides, Axis::K) * k;
      line.access =
          line.access.with(line.access.getStrides(),
                           line.isUnit(Axis::K) ? 1 : line.access.getVector());
      terms.push_back(kernel.request(line, type, at));
    }
  for (Val &term : terms)
    term = kernel.receive(term);
  return kernel.map(
      terms, [](ImplicitLocOpBuilder &b, ValueRange x) -> SmallVector<Value> {
        Value sum = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
        for (size_t k = 0; k < x.size(); k += 2) {
          Value lhs = widen(b, x[k]), rhs = widen(b, x[k + 1]);
          sum = math::FmaOp::create(b, lhs, rhs, sum);
        }
        return {sum};
      })[0];
}

Vals SideProduct::request(tile::FragmentType type, const Coord &at) const {
  if (type.getSpread() != tile::Spread::Mma || type.getColumns() % 16)
    return Vals(2, multiplyScalars(type, at));
  Emitter &e = kernel.e;
  Vals requested;
  for (unsigned factor : {0, 1}) {
    const Operand &input = kernel.inputs[inputs[factor]];
    Axis free = getFreeAxis(factor);
    Val view = kernel.view(input, at, free, Axis::K);
    auto held = type.with(factor ? type.getColumns() : type.getRows(),
                          int64_t(llvm::alignTo(depth, 16)));
    requested.push_back(e.emit<tile::RequestOp>(
        e.getType<tile::TransitType>(held.with(input.access.getElement()),
                                     cast<tile::ViewType>(view.getType())),
        view, along(at, free), kernel.index(0)));
  }
  return requested;
}

Val SideProduct::finish(Val rows, Val columns) const {
  if (!isa<tile::TransitType>(rows.getType()))
    return rows;
  Emitter &e = kernel.e;
  for (Val *factor : {&rows, &columns}) {
    *factor = kernel.receive(*factor);
    if (depth % 16)
      *factor = e.emit<tile::MaskOp>(*factor, e.i32(depth), 1,
                                     e.zero(tile::getShape(*factor).element));
  }
  tile::FragmentType lhs = tile::getFragmentType(rows);
  return e.emit<tile::DotRowsOp>(
      lhs.with(lhs.getRows(), tile::getShape(columns).rows)
          .with(e.getF32Type()),
      rows, columns);
}
