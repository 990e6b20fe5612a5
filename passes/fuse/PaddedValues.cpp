//===- PaddedValues.cpp - Computing a tensor where it is padded -----------===//

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "passes/fuse/Elements.h"
#include "passes/fuse/Group.h"
#include "passes/fuse/Pads.h"

using namespace mlir;
using namespace mlir::bmm;

/// Whether `op` has no product and no update, and reduces at most its rows.
static bool isOfElements(FusedOp op) {
  return op.getFactors().empty() && !op.getSchedule() && !op.getParts() &&
         !op.hasFolds() &&
         llvm::none_of(*op.getBody(),
                       llvm::IsaPred<DotOp, UpdateOp, WithinOp>) &&
         llvm::all_of(op.getLoopMaps(), [](AffineMap map) {
           return llvm::none_of(map.getResults(),
                                llvm::IsaPred<AffineBinaryOpExpr>);
         });
}

/// The indices of the input of `view`, given its result's, if they only move.
static bool undo(Operation *view, SmallVector<AffineExpr> &indices,
                 ShapeAnalysis &shapes) {
  if (auto transpose = dyn_cast<TransposeOp>(view)) {
    applyPermutationToVector(
        indices, invertPermutationVector(transpose.getPermutation()));
    return true;
  }
  Extents from = shapes.getSizes(view->getOperand(0)),
          to = shapes.getSizes(view->getResult(0));
  SmallVector<AffineExpr> moved(from.size(),
                                getAffineConstantExpr(0, view->getContext()));
  size_t dim = 0;
  for (auto [index, size] : llvm::zip(indices, to)) {
    if (size == 1)
      continue;
    while (dim < from.size() && from[dim] == 1)
      ++dim;
    if (dim == from.size() || from[dim] != size)
      return false;
    moved[dim++] = index;
  }
  indices = moved;
  return true;
}

namespace {
/// Puts the `writer` of a table into the `reader` that pads it. Each loop of
/// the first becomes one of the second, or an index of the lookup, which the
/// writer's operands are then looked up by. In the margins that index is 0, so
/// nothing is read or checked that was not before.
class Absorber {
public:
  Absorber(FusedOp reader, OpOperand &table, ShapeAnalysis &shapes)
      : reader(reader), table(table), shapes(shapes),
        b(reader.getLoc(), reader), inner(reader.getLoc(), reader) {}

  /// Null if that cannot be, or would not pay.
  FusedOp run() { return match() ? rewrite() : nullptr; }

private:
  bool match() {
    Value argument = reader.getBody()->getArgument(table.getOperandNumber());
    if (!countIndexed(argument) || !argument.hasOneUse())
      return false;
    lookup = cast<LookupOp>(*argument.user_begin());
    SmallVector<Operation *> views;
    writer = skipRearrangements(table.get(), views).getDefiningOp<FusedOp>();
    if (!writer || writer->getBlock() != reader->getBlock() ||
        writer.getNumResults() > 1 || !writer->hasOneUse() ||
        !isOfElements(writer) || !lookup.getFallback() ||
        isFp8(lookup.getType()) ||
        2 * getNominal(shapes.getVolume(table.get())) <=
            getNominal(getVolume(shapes.getLoopSizes(reader), b.getContext())))
      return false;

    auto indices = llvm::to_vector_of<AffineExpr>(
        reader.getLoopMaps()[table.getOperandNumber()].getResults());
    for (Operation *view : views)
      if (!view->hasOneUse() || !undo(view, indices, shapes))
        return false;
    loops.resize(writer.getNumLoops());
    for (auto [own, index] :
         llvm::zip(writer.getLoopMaps().back().getResults(), indices))
      if (auto loop = dyn_cast<AffineDimExpr>(own))
        loops[loop.getPosition()] = index;
    for (AcrossOp across : writer.getBody()->getOps<AcrossOp>())
      if (!reader.getBody()->getOps<AcrossOp>().empty() ||
          !llvm::all_of(across.getLoops(),
                        [&](int64_t loop) { return isReadWhole(loop); }))
        return false;
    size_t count = lookup.getIndices().size(),
           added = writer.getNumOperands() + count;
    return !llvm::is_contained(loops, AffineExpr()) &&
           Group::fits(reader.getBody()->getOperations().size() +
                           writer.getBody()->getOperations().size() + 4 * added,
                       reader.getNumOperands() + added, reader.getNumResults(),
                       reader.getNumLoops() + 2 * count);
  }

  /// Whether the reader goes along the writer's `loop` with the same indices.
  /// A row op moves rows of odd length in vectors only if it has no tables.
  bool isReadWhole(int64_t loop) {
    constexpr int64_t kVector = 4;
    if (getNominal(shapes.getLoopSizes(writer)[loop]) % kVector)
      return false;
    auto follower = dyn_cast_if_present<AffineDimExpr>(loops[loop]);
    DenseMap<Value, llvm::SmallBitVector> variation = reader.findVariation();
    return follower && llvm::none_of(lookup.getIndices(), [&](Value index) {
             return variation[index][follower.getPosition()];
           });
  }

  /// Gives the new op an operand. The symbols among its `indices` come first.
  Value add(Value tensor, ArrayRef<AffineExpr> indices) {
    auto order = llvm::to_vector(llvm::seq(std::ssize(indices)));
    auto indexed = unsigned(
        std::stable_partition(
            order.begin(), order.end(),
            [&](int64_t dim) { return isa<AffineSymbolExpr>(indices[dim]); }) -
        order.begin());
    inputs.push_back(llvm::is_sorted(order)
                         ? tensor
                         : shapes.create<TransposeOp>(b, tensor, order));
    maps.push_back(getTableMap(
        reader.getNumLoops(), indexed,
        ArrayRef(applyPermutation(indices, order)).drop_front(indexed),
        b.getContext()));
    return body->addArgument(
        getArgumentType(getElementTypeOrSelf(tensor), indexed), b.getLoc());
  }

  /// Sets the `places`, and returns whether the table has the element.
  Value locate() {
    AffineExpr zero = b.getAffineConstantExpr(0);
    Value first = arith::ConstantIntOp::create(inner, 0, 64),
          nowhere = arith::ConstantIntOp::create(inner, -1, 64), least;
    for (auto [index, size] :
         llvm::zip(lookup.getIndices(), shapes.getSizes(table.get()))) {
      Value numbers = add(shapes.countAlong(b, zero, size, 0, 1),
                          b.getAffineSymbolExpr(0)),
            found = LookupOp::create(inner, b.getI64Type(), numbers,
                                     values.lookup(index), lookup.getWrap(),
                                     nowhere);
      places.push_back(arith::MaxSIOp::create(inner, found, first));
      least = least ? arith::MinSIOp::create(inner, least, found) : found;
    }
    return arith::CmpIOp::create(inner, arith::CmpIPredicate::sge, least,
                                 first);
  }

  /// What the writer yields at the `places`.
  Value compute() {
    // For each of its tables, the indices that follow its own.
    DenseMap<Value, SmallVector<Value>> further;
    for (auto [tensor, map, argument] :
         llvm::zip(writer.getInputs(), writer.getLoopMaps(),
                   writer.getBody()->getArguments())) {
      SmallVector<AffineExpr> indices;
      SmallVector<Value> &named = further[argument];
      for (AffineExpr own : map.getResults())
        if (auto symbol = dyn_cast<AffineSymbolExpr>(
                indices.emplace_back(own.replaceDims(loops)));
            symbol && isa<AffineDimExpr>(own))
          named.push_back(places[symbol.getPosition()]);
      Value given = add(tensor, indices);
      if (!countIndexed(argument) && !named.empty())
        given = LookupOp::create(inner, argument.getType(), given, named,
                                 /*wrap=*/false, Value());
      values.map(argument, given);
    }
    for (Operation &op : writer.getBody()->without_terminator()) {
      Operation *copy = inner.clone(op, values);
      if (auto own = dyn_cast<LookupOp>(op))
        cast<LookupOp>(copy).getIndicesMutable().append(
            further[own.getTable()]);
      else if (auto across = dyn_cast<AcrossOp>(copy))
        across.setLoops(llvm::map_to_vector(
            across.getLoops(), [&](int64_t loop) -> int64_t {
              return cast<AffineDimExpr>(loops[loop]).getPosition();
            }));
    }
    return values.lookup(writer.getBody()->getTerminator()->getOperand(0));
  }

  FusedOp rewrite() {
    b.setLoc(FusedLoc::get(b.getContext(), {writer.getLoc(), reader.getLoc()}));
    inner.setInsertionPointToEnd(body.get());
    SmallVector<AffineMap> own = reader.getLoopMaps();
    for (auto [use, map, argument] : llvm::zip(
             reader->getOpOperands(), own, reader.getBody()->getArguments()))
      if (&use != &table)
        values.map(argument, add(use.get(), map.getResults()));
    for (Operation &op : *reader.getBody()) {
      if (&op != lookup) {
        inner.clone(op, values);
        continue;
      }
      Value isInside = locate(), element = compute();
      values.map(lookup.getResult(),
                 arith::SelectOp::create(inner, isInside, element,
                                         values.lookup(lookup.getFallback())));
    }
    llvm::append_range(maps, ArrayRef(own).take_back(reader.getNumResults()));
    auto merged = FusedOp::create(b, reader.getResultTypes(), ValueRange(),
                                  ValueRange(), inputs, maps);
    merged.getRegion().push_back(body.release());
    (void)shapes.visit(merged);
    reader.replaceAllUsesWith(merged);
    eraseIfUnused(reader.getResult(0));
    return merged;
  }

  FusedOp reader, writer;
  OpOperand &table;
  LookupOp lookup;
  ShapeAnalysis &shapes;
  /// What stands for each of the writer's, in the reader's map of the table.
  SmallVector<AffineExpr> loops;

  ImplicitLocOpBuilder b, inner;
  std::unique_ptr<Block> body = std::make_unique<Block>();
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  IRMapping values;
  /// The lookup's indices, once they are in range.
  SmallVector<Value> places;
};
} // namespace

void bmm::computeInPads(Block &block, ShapeAnalysis &shapes) {
  // Absorbing erases only the op and what stands before it.
  for (FusedOp op : llvm::make_early_inc_range(block.getOps<FusedOp>())) {
    if (!isOfElements(op) || op->use_empty())
      continue;
    for (unsigned number = 0; number < op.getNumOperands();)
      if (FusedOp merged = Absorber(op, op->getOpOperand(number), shapes).run())
        op = merged;
      else
        ++number;
  }
}
