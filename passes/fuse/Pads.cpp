//===- Pads.cpp - Slices in a constant, with no fill ----------------------===//

#include "passes/fuse/Pads.h"

#include "passes/decompose/Decompose.h"
#include "passes/fuse/Elements.h"
#include "passes/fuse/Indexing.h"
#include "passes/fuse/Inserts.h"

using namespace mlir;
using namespace mlir::bmm;

/// How many `step`s lead to `place`, or -1 if they pass it by.
static Value countSteps(ImplicitLocOpBuilder &b, Value place, int64_t step) {
  if (step == 1)
    return place;
  auto number = [&](int64_t x) {
    return arith::ConstantIntOp::create(b, x, 64);
  };
  Value length = number(step), count = arith::DivSIOp::create(b, place, length),
        reached = arith::MulIOp::create(b, count, length);
  return arith::SelectOp::create(
      b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, reached, place),
      count, number(-1));
}

static void pad(InsertOp op, TypedAttr filling, ShapeAnalysis &shapes) {
  Extents whole = shapes.getSizes(op),
          offsets = shapes.getIndices(op.getMixedOffsets());
  SmallVector<int64_t> cut = findCutDimensions(op, shapes);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<Value> inputs = {viewAsTable(b, shapes, op.getUpdate(), cut)};
  for (int64_t dim : cut)
    inputs.push_back(
        shapes.countAlong(b, -offsets[dim], whole[dim], dim, whole.size()));
  auto lookUp = [&](ValueRange given) {
    SmallVector<Value> indices;
    for (auto [dim, place] : llvm::zip(cut, given.drop_front()))
      indices.push_back(countSteps(b, place, op.getSteps()[dim]));
    return LookupOp::create(b, filling.getType(), given[0], indices,
                            /*wrap=*/false,
                            arith::ConstantOp::create(b, filling));
  };
  Value padded = cut.empty() ? op.getUpdate()
                             : shapes.map(b, getShape(whole), inputs, lookUp,
                                          unsigned(cut.size()));
  op.replaceAllUsesWith(shapes.reshapeLike(b, padded, op));
  eraseIfUnused(op);
}

/// Writes `op` as inserts into the constant that some of its parts are.
static void insertParts(ConcatOp op, Value constant, ShapeAnalysis &shapes) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  TypedAttr filling = getSplatValue(constant);
  Value whole = createConstant(b, shapes, filling, op);
  Extents offsets(op.getType().getRank(), b.getAffineConstantExpr(0));
  AffineExpr &offset = offsets[op.getDimension()];
  for (Value part : op.getParts()) {
    if (getSplatValue(part) != filling && shapes.getVolume(part) != 0)
      whole = shapes.insert(b, part, whole, offsets);
    offset = offset + shapes.getSizes(part)[op.getDimension()];
  }
  op.replaceAllUsesWith(whole);
  eraseIfUnused(op);
}

void bmm::padInserts(Block &block, ShapeAnalysis &shapes) {
  for (ConcatOp op : llvm::make_early_inc_range(block.getOps<ConcatOp>())) {
    auto constant = llvm::find_if(op.getParts(), [&](Value part) {
      return getSplatValue(part) && shapes.getVolume(part) != 0;
    });
    if (constant != op.getParts().end() && !selectsConstant(op, shapes))
      insertParts(op, *constant, shapes);
  }
  for (InsertOp op : llvm::make_early_inc_range(block.getOps<InsertOp>()))
    if (TypedAttr filling = getSplatValue(op.getDest());
        filling && !op.use_empty() && shapes.getVolume(op.getUpdate()) != 0)
      pad(op, filling, shapes);
}
